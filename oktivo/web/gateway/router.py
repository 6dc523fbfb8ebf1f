"""Finds a request's call route, and authorizes it by the same rules as the management API."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from starlette.routing import compile_path
from starlette.types import ASGIApp, Scope

from oktivo.accounts.access import Actor
from oktivo.accounts.authentication import bearer_token
from oktivo.core.errors import MethodNotAllowed
from oktivo.web.bodies import header
from oktivo.web.gateway import chat, mcp, providers, rest, runners, tool_list, voice
from oktivo.web.gateway.routes import CallRequest, CallRoute
from oktivo.web.operations import API_ROOT
from tools_app.runtime import Runtime

CALL_ROUTES = [
    *rest.CALL_ROUTES,
    *tool_list.CALL_ROUTES,
    *providers.CALL_ROUTES,
    *voice.CALL_ROUTES,
    *mcp.CALL_ROUTES,
    *chat.CALL_ROUTES,
    *runners.CALL_ROUTES,
]

_PATHS: list[tuple[re.Pattern[str], Mapping[str, CallRoute]]] = [
    (
        compile_path(API_ROOT + path)[0],
        {route.method: route for route in CALL_ROUTES if route.path == path},
    )
    for path in dict.fromkeys(route.path for route in CALL_ROUTES)
]


def find_route(scope: Scope) -> tuple[CallRoute, dict[str, str]] | None:
    # The path as it was sent, so that an id may hold an escaped slash. Some clients add a last one.
    path = scope["raw_path"].decode("latin-1").removesuffix("/")
    for pattern, routes in _PATHS:
        if match := pattern.match(path):
            if scope["method"] not in routes:
                raise MethodNotAllowed(list(routes))
            params = {name: unquote(text) for name, text in match.groupdict().items()}
            return routes[scope["method"]], params
    return None


async def enter(
    runtime: Runtime, route: CallRoute, params: dict[str, str], scope: Scope, body: bytes
) -> ASGIApp:
    actor, revision = await authorize(runtime, route, scope)
    request = CallRequest(runtime, actor, revision, scope, params, body)
    app = await route.answer(request)
    return request.with_retry_after(app) if request.was_busy else app


async def authorize(runtime: Runtime, route: CallRoute, scope: Scope) -> tuple[Actor, int]:
    """The actor, and its organization's revision."""
    token = header(scope, route.key_header).strip() if route.key_header else ""
    actor, revision = await runtime.catalog.admit(
        token or _read_key(header(scope, b"authorization"))
    )
    actor.require(route.operation.scope, route.operation.feature)
    return actor, revision


def _read_key(authorization: str) -> str:
    """A webhook that takes only a URL can have the key in it, which arrives as a Basic password."""
    if authorization[:6].lower() == "basic ":
        with suppress(ValueError):
            if key := base64.b64decode(authorization[6:]).decode().partition(":")[2]:
                return key
    return bearer_token(authorization)
