"""The chat route, which answers with a whole turn or with its events as they come."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from sse_starlette import EventSourceResponse
from starlette.responses import Response

from agents_app.chat.events import Event
from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel, ReplyModel
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.web.envelope import success
from oktivo.web.gateway.chat_turns import ChatRequest, TurnFailed, open_turn, talk
from oktivo.web.gateway.routes import CallRequest, CallRoute, json_response
from oktivo.web.operations import Operation


class ToolCall(ApiModel):
    id: str
    name: str
    arguments: JsonObject


class ChatReply(ReplyModel):
    text: str
    tool_calls: list[ToolCall]
    confirmation: JsonObject | None
    conversation_id: str


async def chat(request: CallRequest) -> Response:
    runtime, actor, agent_id = request.runtime, request.actor, (await request.toolbox()).agent_id
    fields = request.fields
    if ChatRequest.parse({"stream": fields.get("stream", False)}).stream:
        events = await open_turn(runtime, actor, agent_id, fields)
        return EventSourceResponse(_frame(events), sep="\n")
    try:
        turn = await talk(runtime, actor, agent_id, fields)
        return json_response(success(ChatReply.model_construct(**turn)))
    except TurnFailed as failed:
        return json_response(failed.body, failed.status)


async def _frame(events: AsyncGenerator[Event, None]) -> AsyncIterator[dict[str, str]]:
    async with aclosing(events):
        async for event in events:
            yield {"event": event["type"], "data": json_text(event)}


CALL_ROUTES = [
    CallRoute(
        "POST",
        "/agents/{agent_id}/chat",
        chat,
        Operation(
            "Chat with an agent", Scope.INVOKE, body=ChatRequest, reply=ChatReply, can_stream=True
        ),
    )
]
