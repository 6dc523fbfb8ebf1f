"""The entry point for an ASGI server."""

import os

import django

from oktivo.config import garbage

garbage.collect_rarely()
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "oktivo.settings")
django.setup(set_prefix=False)

from oktivo.server import Server  # noqa: E402 (it imports models)

application = Server()
