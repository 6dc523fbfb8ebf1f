"""Gives a forked process the settings of its own environment, although Django is already set up."""

import os
import sys
from importlib import reload

from django.apps import apps
from django.conf import Settings, settings
from django.db import connections
from django.utils.functional import empty
from django.utils.log import configure_logging

_preloaded = {}


def remember():
    """Before the apps load, since some of them add to the settings."""
    _preloaded.update(_read())


def renew():
    from rest_framework_simplejwt import settings as tokens

    changed = {name: value for name, value in _read().items() if value != _preloaded.get(name)}
    # Django keeps each setting that has been read in this dict.
    stale = changed.keys() & vars(settings).keys()
    stale -= {"SECRET_KEY", "LOGGING", "DATABASES", "REDIS_URL", "INSTALLED_APPS"}
    assert not stale, f"A preloaded module has read {stale}"
    for name, value in changed.items():
        setattr(settings, name, value)

    tokens.DEFAULTS["SIGNING_KEY"] = settings.SECRET_KEY
    assert tokens.api_settings.SIGNING_KEY == settings.SECRET_KEY
    configure_logging(settings.LOGGING_CONFIG, settings.LOGGING)
    del connections["default"], connections.settings
    connections.__init__()
    if "REDIS_URL" in changed:
        for name in ("app", "worker"):
            reload(sys.modules[f"oktivo.jobs.{name}"])
    if "INSTALLED_APPS" in changed:
        apps.set_installed_apps(settings.INSTALLED_APPS)


def forget():
    """For a command that must work with no settings, and so with no models."""
    settings._wrapped = empty
    for name in list(sys.modules):
        is_ours = name.startswith(("oktivo.", "tools_app", "agents_app", "logs_app"))
        if is_ours and not name.startswith("oktivo.core"):
            del sys.modules[name]


def _read():
    sys.modules.pop("oktivo.settings", None)
    read = Settings(os.environ["DJANGO_SETTINGS_MODULE"])
    del sys.modules["oktivo.settings"]
    return {name: value for name, value in vars(read).items() if name.isupper()}
