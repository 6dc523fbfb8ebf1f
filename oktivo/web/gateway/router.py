"""Finds a request's door, and admits it by the same rules as the management API."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from starlette.routing import compile_path
from starlette.types import ASGIApp, Scope

from oktivo.accounts.authentication import bearer_token
from oktivo.core.errors import MethodNotAllowed
from oktivo.web.bodies import header
from oktivo.web.gateway import chat, mcp, providers, rest, runners, tool_list, voice
from oktivo.web.gateway.routes import Door, Visit
from oktivo.web.operations import API_ROOT
from tools_app.runtime.process import Runtime

DOORS = [
    *rest.DOORS,
    *tool_list.DOORS,
    *providers.DOORS,
    *voice.DOORS,
    *mcp.DOORS,
    *chat.DOORS,
    *runners.DOORS,
]

_PATHS: list[tuple[re.Pattern[str], Mapping[str, Door]]] = [
    (compile_path(API_ROOT + path)[0], {door.method: door for door in DOORS if door.path == path})
    for path in dict.fromkeys(door.path for door in DOORS)
]


def find_door(scope: Scope) -> tuple[Door, dict[str, str]] | None:
    # The path as it was sent, so that an id may hold an escaped slash.
    path = scope["raw_path"].decode("latin-1")
    for pattern, doors in _PATHS:
        if match := pattern.match(path):
            if scope["method"] not in doors:
                raise MethodNotAllowed(list(doors))
            params = {name: unquote(text) for name, text in match.groupdict().items()}
            return doors[scope["method"]], params
    return None


async def enter(
    runtime: Runtime, door: Door, params: dict[str, str], scope: Scope, body: bytes
) -> ASGIApp:
    token = header(scope, door.key_header).strip() if door.key_header else ""
    actor, revision = await runtime.catalog.admit(
        token or bearer_token(header(scope, b"authorization"))
    )
    actor.require(door.operation.scope, door.operation.feature)
    return await door.answer(Visit(runtime, actor, revision, scope, params, body))
