"""One stateless MCP request, for any set of tools.

The SDK's server speaks the protocol. For a handshake client it also starts a transport and tasks
for each request, which cost more than a call does, so that client's well-formed `tools/list` and
`tools/call` are answered here.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from starlette.responses import Response
from starlette.types import ASGIApp

from oktivo.core.errors import Forbidden, Invalid
from oktivo.core.formats.calls import ForeignModel, fit_name
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.mcp.messages import HANDSHAKE_VERSIONS
from oktivo.web.bodies import header
from oktivo.web.gateway.routes import CallRequest, WrittenResponse

INVALID_PARAMS = -32602
# A client that names no version is a handshake client too.
_DIRECT_VERSIONS = frozenset({"", *HANDSHAKE_VERSIONS})


class Message(ForeignModel):
    """For the OpenAPI document."""

    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str
    params: JsonObject = {}


@dataclass(frozen=True, slots=True)
class McpToolCall:
    name: str
    arguments: JsonObject
    # Whether the client can put a question to its user. If it has, it sends these back.
    can_ask: bool = False
    state: str | None = None
    actions: Mapping[str, str] = field(default_factory=dict)
    meta: Json = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class McpHandlers:
    """An MCP server's tools. `call` raises `Invalid` for what is the client's own fault."""

    # The result of `tools/list`, serialised.
    listing: Callable[[], bytes]
    call: Callable[[McpToolCall], Awaitable[JsonObject]]


_serve_with_sdk: Callable[..., Awaitable[None]] | None = None


async def exchange(request: CallRequest, offer: McpHandlers) -> ASGIApp:
    global _serve_with_sdk
    _check_origin(request)
    if answer := await _answer_directly(request, offer):
        return answer
    if _serve_with_sdk is None:
        # The SDK takes most of a second to import: not at start-up, and not on the loop.
        sdk = await asyncio.to_thread(import_module, "oktivo.web.gateway.mcp_sdk")
        _serve_with_sdk = sdk.serve
    return request.with_retry_after(partial(_serve_with_sdk, offer))


def _check_origin(request: CallRequest) -> None:
    """Refuses requests from other sites' pages, as the protocol requires."""
    if not (origin := header(request.asgi, b"origin")):
        return
    with suppress(ValueError):
        if validate_host(split_domain_port(urlsplit(origin).netloc)[0], settings.ALLOWED_HOSTS):
            return
    raise Forbidden("A page of another site can't use this MCP server")


async def _answer_directly(request: CallRequest, offer: McpHandlers) -> Response | None:
    if header(request.asgi, b"mcp-protocol-version") not in _DIRECT_VERSIONS:
        return None
    try:
        message = request.fields
    except Invalid:
        return None
    request_id, params = message.get("id"), message.get("params") or {}
    if message.get("jsonrpc") != "2.0" or type(request_id) not in (int, str):
        return None
    match message.get("method"), params:
        case "tools/list", dict():
            return _reply(request_id, b"result", offer.listing())
        case "tools/call", {"name": str(name)} if isinstance(params.get("arguments", {}), dict):
            arguments, meta = params.get("arguments", {}), params.get("_meta")
            try:
                result = await offer.call(McpToolCall(fit_name(name), arguments, meta=meta))
            except Invalid as refusal:
                error = {"code": INVALID_PARAMS, "message": refusal.message}
                return _reply(request_id, b"error", dump_json(error))
            return _reply(request_id, b"result", dump_json(result))
    return None


def _reply(request_id: object, member: bytes, value: bytes) -> Response:
    body = b'{"jsonrpc":"2.0","id":%b,"%b":%b}' % (dump_json(request_id), member, value)
    return WrittenResponse(body)
