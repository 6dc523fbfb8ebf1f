"""What the process that others are forked from imports. Nothing here may read Django's settings."""

import gc
import os
from importlib import import_module

_LIBRARIES = [
    *("django_stubs_ext", "django.contrib.admin", "django.core.management", "django.test"),
    *("django.db.migrations.executor", "environ", "rest_framework.compat", "servestatic"),
    *("celery.app.task", "celery.apps.worker", "celery.worker.consumer", "redis"),
    *("uvicorn", "uvloop", "starlette.applications", "sse_starlette", "httpx"),
    *("cryptography.fernet", "jwt", "prometheus_client", "pytest", "segno"),
    *("oktivo.core.agent", "oktivo.core.checks", "oktivo.core.formats"),
    *("oktivo.core.importers", "oktivo.outbound.mcp", "oktivo.outbound.transport"),
]
# These take over a second. That pays only in a run of many tests, where several servers chat.
_FOR_CHATS = ["pydantic_ai.models.openai", "pydantic_ai.direct", "openai.resources", "mcp"]

gc.disable()
for name in _LIBRARIES + (_FOR_CHATS if "PYTEST_XDIST_WORKER" in os.environ else []):
    import_module(name)
gc.freeze()
gc.enable()
