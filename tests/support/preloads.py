"""What the process that others are forked from loads: the product, under its default settings."""

import gc
import os
import sys
from importlib import import_module
from tempfile import TemporaryDirectory

import django
from django.db.migrations.loader import MigrationLoader
from django.urls import get_resolver

from tests.support import fork_settings

_MODULES = [
    *("oktivo.server", "oktivo.cli", "oktivo.demo.run", "oktivo.ops.management.commands.serve"),
    *("celery.app.task", "celery.apps.worker", "celery.worker.consumer", "redis"),
    *("celery.app.amqp", "celery.app.control", "celery.app.events", "celery.app.log"),
    *("celery.backends.base", "celery.concurrency.thread", "celery.loaders.app"),
    *("celery.worker.autoscale", "celery.worker.components", "celery.worker.strategy"),
    *("celery.events.dispatcher", "celery.events.receiver", "kombu.transport.redis"),
    *("oktivo.jobs.memory_broker", "django.db.models.sql.compiler", "email_validator", "smtplib"),
    *("oktivo.ops.tasks", "oktivo.web.tasks", "tools_app.tasks", "oktivo.web.pages.middleware"),
    *("axes.middleware", "csp.middleware", "django_htmx.templatetags.django_htmx", "lucide"),
    *("uvloop", "httpx", "pytest", "tests.support.clock"),
]
# These take over a second. That pays only in a run of many tests, where several servers chat.
_FOR_CHATS = ["pydantic_ai.models.openai", "pydantic_ai.direct", "openai.resources", "mcp"]
_IS_LONG_RUN = "PRELOAD_CHATS" in os.environ

gc.disable()
with TemporaryDirectory() as folder:
    os.environ |= {"DJANGO_SETTINGS_MODULE": "oktivo.settings", "OKTIVO_DATA_DIR": folder}
    fork_settings.remember()
    django.setup()
try:
    for name in _MODULES + (_FOR_CHATS if _IS_LONG_RUN else []):
        import_module(name)
except ImportError as error:
    # multiprocessing would ignore it.
    sys.exit(f"Can't preload: {error}")
get_resolver().check()
if _IS_LONG_RUN:
    # This also builds the models of all requests and replies, which each server would do anew.
    import_module("oktivo.web.api.reference")._document()
MigrationLoader(None)
gc.freeze()
gc.enable()
