"""The official SDK's server, for whichever tools a request is offered. Imported on first use."""

import asyncio
from functools import cache
from typing import Any

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INTERNAL_ERROR, CallToolRequestParams, ElicitResult, PaginatedRequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from oktivo.core.errors import Invalid, Unavailable
from oktivo.core.formats.calls import fit_name
from oktivo.core.jsonvalue import JsonObject, dump_json, parse_json
from oktivo.web.gateway.mcp_exchange import INVALID_PARAMS, McpHandlers, McpToolCall

Context = ServerRequestContext[Any, Request]


async def serve(offer: McpHandlers, scope: Scope, receive: Receive, send: Send) -> None:
    _keep_manager_running()
    await _is_running.wait()
    await _manager.handle_request({**scope, "offer": offer}, receive, send)


@cache
def _keep_manager_running() -> asyncio.Task[None]:
    """Keeps one session manager for the loop's life. One for each request would add 0.2 ms."""

    async def run() -> None:
        async with _manager.run():
            _is_running.set()
            await asyncio.Future()

    return asyncio.create_task(run())


async def _list_tools(context: Context, _: PaginatedRequestParams) -> JsonObject:
    # An edit applies to the next call, so no client should cache this list.
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return {**from_json(_offer(context).listing()), **fresh}


async def _call_tool(context: Context, params: CallToolRequestParams) -> JsonObject:
    answers = (params.input_responses or {}).items()
    actions = {key: answer.action for key, answer in answers if isinstance(answer, ElicitResult)}
    try:
        # The SDK's parser accepts deeper JSON than our other routes do.
        arguments = parse_json(dump_json(params.arguments or {}))
        request = McpToolCall(
            fit_name(params.name),
            arguments,
            _can_ask(context),
            params.request_state,
            actions,
            params.meta,
        )
        return {"resultType": "complete", **await _offer(context).call(request)}
    except Invalid as refusal:
        raise MCPError(INVALID_PARAMS, refusal.message) from None
    except Unavailable as refusal:
        raise MCPError(INTERNAL_ERROR, refusal.message) from None


def _offer(context: Context) -> McpHandlers:
    assert context.request
    offer: McpHandlers = context.request.scope["offer"]
    return offer


def _can_ask(context: Context) -> bool:
    """Before 2026-07-28, a question needs a session to come back on."""
    capabilities = context.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS or elicitation is None:
        return False
    return elicitation.form is not None or elicitation.url is None


# With no schema to look in, the SDK would list every tool on each call to check its headers.
_server: Server[Any] = Server("oktivo", version="1", get_tool_input_schema=lambda _: None)
_server.add_request_handler("tools/list", PaginatedRequestParams, _list_tools)
_server.add_request_handler("tools/call", CallToolRequestParams, _call_tool)
_manager = StreamableHTTPSessionManager(_server, stateless=True, json_response=True)
_is_running = asyncio.Event()
