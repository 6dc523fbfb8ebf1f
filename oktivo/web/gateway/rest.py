"""Oktivo's own call routes: invoke, confirm, and a conversation's context."""

from typing import Annotated, Literal

from pydantic import Field
from starlette.responses import Response

from agents_app.actions import record_erasure
from agents_app.conversations import conversation_key
from agents_app.selectors import get_agent
from logs_app.erasure import finish_erasure
from oktivo.accounts.access import Scope
from oktivo.core.agent import Context
from oktivo.core.api_model import ApiModel, ForeignId, Name, ReplyModel
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.raw_json import draft_json
from oktivo.core.results import CallReply
from oktivo.core.turns import TurnFields
from oktivo.web.envelope import success
from oktivo.web.gateway.routes import CallRequest, CallRoute, WrittenResponse, json_response
from oktivo.web.operations import Operation
from tools_app.runtime import (
    Call,
    decide,
    erase_conversations,
    invoke,
    start_conversation,
    store_context,
    wait_for_result,
    waiters_of,
)

Version = Annotated[int, Field(ge=1, le=1_000_000)]

# A longer wait would be cut off by proxies, and would hold up a server that is stopping.
_LONGEST_WAIT_SECONDS = 30


class Invocation(TurnFields, Context):
    tool_name: Name
    arguments: Json = None
    call_id: ForeignId | None = None
    conversation_id: ForeignId | None = None
    version: Version | None = None


class StartRequest(Context):
    version: Version | None = None


class Decision(ApiModel):
    decision: Literal["approve", "decline"]


class ConversationName(ApiModel):
    conversation_id: ForeignId


class StartReply(ReplyModel):
    results: JsonObject = Field(description="By tool. Null if it failed or is still running")
    today: str = Field(description="A line for the prompt, with the date, weekday and zone")


class ResultQuery(ApiModel):
    wait: float = Field(
        default=0, ge=0, allow_inf_nan=False, description="In seconds. At most 30 are waited"
    )


async def invoke_tool(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    sent = Invocation.parse(request.fields)
    if sent.version is not None:
        toolbox = await request.toolbox(sent.version)
    call = Call(
        sent.tool_name,
        sent.arguments,
        sent.call_id or "",
        sent.conversation_id or "",
        sent.user_fields,
        sent.variables or {},
        version=sent.version,
        turn=sent.turn,
        caller_said=sent.caller_said or "",
    )
    result = await invoke(request.runtime, toolbox, call)
    return WrittenResponse(draft_json(result.to_json(may_be_raw=True)))


async def confirm(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    approve = Decision.parse(request.fields).decision == "approve"
    confirmation_id = request.params["confirmation_id"]
    result = await decide(
        request.runtime, request.actor, toolbox.agent_id, confirmation_id, approve=approve
    )
    return json_response(result.to_json())


async def put_conversation(request: CallRequest) -> Response:
    toolbox, conversation_id = await request.toolbox(), _conversation_id(request)
    request.runtime.warm_up.begin(toolbox)
    await store_context(request.runtime, toolbox, conversation_id, Context.parse(request.fields))
    return json_response(success(ConversationName.model_construct(conversation_id=conversation_id)))


async def start(request: CallRequest) -> Response:
    toolbox, conversation_id = await request.toolbox(), _conversation_id(request)
    sent = StartRequest.parse(request.fields if request.body else {})
    if sent.version is not None:
        toolbox = await request.toolbox(sent.version)
    started = await start_conversation(request.runtime, toolbox, conversation_id, sent)
    reply = StartReply.model_construct(results=started.results, today=started.today)
    return json_response(success(reply))


async def show_result(request: CallRequest) -> Response:
    toolbox, log_id = await request.toolbox(), request.params["log_id"]
    seconds = min(ResultQuery.parse(request.query).wait, _LONGEST_WAIT_SECONDS)
    with request.runtime.capacity.admit(waiters_of(toolbox), is_call=False):
        result = await wait_for_result(request.runtime, toolbox.agent_id, log_id, seconds)
    return json_response(result.to_json())


async def erase_conversation(request: CallRequest) -> Response:
    # A deleted agent's logs and transcripts outlive it.
    agent_id = request.params["agent_id"]
    agent = await request.runtime.query(get_agent, request.actor, agent_id, deleted_too=True)
    conversation = agent.id, _conversation_id(request)
    lock = conversation_key(*conversation)
    await request.runtime.writer.submit(erase_conversations, conversation, lock=lock, durable=True)
    await request.runtime.query(record_erasure, request.actor, agent)
    await request.runtime.query(finish_erasure)
    return json_response(success(None))


def _conversation_id(request: CallRequest) -> str:
    named = ConversationName.parse({"conversationId": request.params["conversation_id"]})
    return named.conversation_id


CALL_ROUTES = [
    CallRoute(
        "POST",
        "/agents/{agent_id}/invoke",
        invoke_tool,
        Operation("Run a tool", Scope.INVOKE, body=Invocation, reply=CallReply, is_wrapped=False),
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/confirmations/{confirmation_id}",
        confirm,
        Operation(
            "Approve or decline a held call",
            Scope.INVOKE,
            body=Decision,
            reply=CallReply,
            is_wrapped=False,
        ),
    ),
    CallRoute(
        "PUT",
        "/agents/{agent_id}/conversations/{conversation_id}",
        put_conversation,
        Operation(
            "Set a conversation's user and variables",
            Scope.INVOKE,
            body=Context,
            reply=ConversationName,
        ),
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/conversations/{conversation_id}/start",
        start,
        Operation(
            "Start a conversation, and run its look-ups",
            Scope.INVOKE,
            body=StartRequest,
            reply=StartReply,
        ),
    ),
    CallRoute(
        "GET",
        "/agents/{agent_id}/calls/{log_id}",
        show_result,
        Operation(
            "Get or wait for a pending call's result",
            Scope.INVOKE,
            query=ResultQuery,
            reply=CallReply,
            is_wrapped=False,
        ),
    ),
    CallRoute(
        "DELETE",
        "/agents/{agent_id}/conversations/{conversation_id}",
        erase_conversation,
        Operation("Erase a conversation and its logs", Scope.INVOKE),
    ),
]
