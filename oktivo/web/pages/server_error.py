"""The page for a request that crashed, which tells a database outage from a fault of ours."""

import json
import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.views.defaults import server_error

_OUTAGE = "Oktivo can't use its database just now. Try again shortly."


def explain_failure(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`, which unlike `process_exception` also hears of middleware."""
    if not isinstance(sys.exception(), OperationalError | InterfaceError):
        return server_error(request)
    # Render without the request, since finding out who is signed in needs the database.
    page = render_to_string("refusal.html", {"heading": "Unavailable", "message": _OUTAGE})
    toasts = json.dumps([{"text": _OUTAGE, "level": "error"}])
    response = HttpResponse(page, status=503, headers={"Retry-After": "1", "X-Toasts": toasts})
    add_never_cache_headers(response)
    return response
