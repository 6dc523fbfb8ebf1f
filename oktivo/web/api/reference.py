"""The API's description of itself."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, URLResolver, get_resolver
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from oktivo.core.errors import NotFound
from oktivo.core.jsonvalue import dump_json
from oktivo.web.api.openapi import Route, build_document
from oktivo.web.envelope import failure
from oktivo.web.gateway.router import CALL_ROUTES


def list_routes() -> list[Route]:
    """The call routes, then the management API's."""
    calls = [Route(route.method, route.path, route.operation) for route in CALL_ROUTES]
    return [*calls, *_routes_in(get_resolver("oktivo.web.api.urls").url_patterns)]


@require_safe
def show_schema(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), content_type="application/json")


@require_safe
def show_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")


@csrf_exempt
def refuse_unknown_route(request: HttpRequest) -> HttpResponse:
    hint = "Leave out the trailing slash" if request.path.endswith("/") else "See /api/v1/docs"
    body = dump_json(failure(NotFound(f"There is no such route. {hint}")))
    return HttpResponse(body, content_type="application/json", status=404)


@cache
def _document() -> bytes:
    return dump_json(build_document(list_routes()))


def _routes_in(patterns: Sequence[URLPattern | URLResolver]) -> Iterator[Route]:
    for entry in patterns:
        if isinstance(entry, URLResolver):
            yield from _routes_in(entry.url_patterns)
        elif view := getattr(entry.callback, "cls", None):
            path = "/" + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(entry.pattern))
            for method, operation in view.operations().items():
                yield Route(method, path, operation)
