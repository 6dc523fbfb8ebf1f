"""An MCP server for each agent. Only its client's user can approve a call, never the model."""

from contextlib import suppress
from functools import partial
from typing import Literal

from cryptography.fernet import InvalidToken
from starlette.types import ASGIApp

from oktivo.accounts.access import Scope
from oktivo.connections.encryption import decrypt, digest, encrypt
from oktivo.core.errors import Invalid, NotFound, Unavailable
from oktivo.core.formats import gemini, mcp
from oktivo.core.formats.calls import ForeignModel
from oktivo.core.formats.simple_schemas import SchemaDialect
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.typed_arguments import with_types_in_words
from oktivo.web.bodies import header
from oktivo.web.gateway.authoring import author
from oktivo.web.gateway.mcp_exchange import McpHandlers, McpToolCall, Message, exchange
from oktivo.web.gateway.rest import ConversationName
from oktivo.web.gateway.routes import CallRequest, CallRoute
from oktivo.web.operations import Operation
from tools_app.runtime import CALLER_TRACE, Call, Toolbox, decide

# Our own header, then Vapi's for a call, for a chat's session, and for a chat that has none.
_CONVERSATION_HEADERS = (b"x-conversation-id", b"x-call-id", b"x-session-id", b"x-chat-id")


class McpQuery(ForeignModel):
    schemas: Literal["gemini"] | None = None


async def serve_agent(request: CallRequest) -> ASGIApp:
    toolbox = await request.toolbox()
    dialect = gemini.DIALECT if McpQuery.parse(request.query).schemas else None
    call = partial(_call_tool, request, toolbox, _conversation_id(request))
    return await exchange(
        request, McpHandlers(partial(_list_tools, request, toolbox, dialect), call)
    )


def _conversation_id(request: CallRequest) -> str:
    named = next(filter(None, (header(request.asgi, name) for name in _CONVERSATION_HEADERS)), "")
    # As UTF-8, so that it names the same conversation as it does in a body or a path.
    text = named.encode("latin-1").decode(errors="replace")
    return text and ConversationName.parse({"conversationId": text}).conversation_id


def _list_tools(request: CallRequest, toolbox: Toolbox, dialect: SchemaDialect | None) -> bytes:
    """Lists all the tools on one page, since the voice frameworks fetch no second one."""
    request.runtime.warm_up.begin(toolbox)
    tools = toolbox.tools.values()
    return toolbox.render(
        ("mcp", dialect),
        lambda: {"tools": [mcp.define(with_types_in_words(tool.spec), dialect) for tool in tools]},
    )


async def _call_tool(
    request: CallRequest, toolbox: Toolbox, conversation_id: str, tool_request: McpToolCall
) -> JsonObject:
    about = (
        request.actor.id,
        toolbox.agent_id,
        conversation_id,
        tool_request.name,
        tool_request.arguments,
    )
    if tool_request.state is not None:
        return await _resume(request, toolbox, tool_request, tool_request.state, digest(*about))
    meta = mcp.CallMeta.parse(tool_request.meta or {}, within="_meta")
    if request.runtime.tracer:
        # The SDK may run this in a task that never saw the request's header.
        own = meta.traceparent if isinstance(meta.traceparent, str) else ""
        CALLER_TRACE.set(own or header(request.asgi, b"traceparent"))
    call = Call(
        tool_request.name,
        tool_request.arguments,
        conversation_id=conversation_id,
        source="mcp",
        can_confirm=tool_request.can_ask,
        turn=meta.turn,
        caller_said=meta.caller_said or "",
    )
    [result] = await request.invoke(toolbox, [call])
    if result.ending.error == "tool_not_found":
        raise Invalid(result.ending.detail)
    if tool_request.can_ask and (held := result.confirmation):
        question = mcp.format_question(held)
        return mcp.ask(question, encrypt([digest(*about), held["id"], question]))
    return mcp.answer(result)


async def _resume(
    request: CallRequest, toolbox: Toolbox, tool_request: McpToolCall, state: str, binding: str
) -> JsonObject:
    """Approves or rejects a held call once. A state that is sent again gets the first outcome."""
    confirmation_id, question = _open_state(state, binding)
    if (action := tool_request.actions.get(mcp.QUESTION)) is None:
        return mcp.ask(question, state)
    try:
        result = await decide(
            request.runtime,
            request.actor,
            toolbox.agent_id,
            confirmation_id,
            approve=action == "accept",
            tells_model=True,
        )
    except NotFound as gone:
        raise Invalid(gone.message) from None
    except Unavailable:
        request.was_busy = True
        raise
    return mcp.answer(result)


def _open_state(state: str, binding: str) -> tuple[str, str]:
    with suppress(InvalidToken, ValueError):
        match decrypt(state):
            case [bound_to, str(confirmation_id), str(question)] if bound_to == binding:
                return confirmation_id, question
    raise Invalid("This requestState wasn't issued for this call")


CALL_ROUTES = [
    CallRoute(
        "POST",
        "/agents/{agent_id}/mcp",
        serve_agent,
        Operation(
            "An agent's tools over MCP",
            Scope.INVOKE,
            query=McpQuery,
            body=Message,
            reply=JsonObject,
            is_wrapped=False,
            takes_notifications=True,
        ),
    ),
    CallRoute(
        "POST",
        "/mcp",
        author,
        Operation(
            "Set up agents and tools over MCP",
            body=Message,
            reply=JsonObject,
            is_wrapped=False,
            takes_notifications=True,
        ),
    ),
]
