"""Takes tool calls in a model provider's format, and answers in that format and order."""

from typing import Literal

from pydantic import Field
from starlette.responses import Response

from oktivo.accounts.access import Scope
from oktivo.core.agent import Context
from oktivo.core.api_model import ForeignId, ReplyModel
from oktivo.core.formats import MODEL_FORMATS, ModelFormat
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.results import Confirmation
from oktivo.core.turns import TurnFields
from oktivo.web.gateway.routes import CallRequest, CallRoute, json_response
from oktivo.web.operations import Operation
from tools_app.runtime import Call


class ToolCalls(TurnFields, Context):
    format: ModelFormat
    calls: list[JsonObject] = Field(max_length=MAX_CALLS_PER_BATCH)
    conversation_id: ForeignId | None = None


class HeldCall(Confirmation):
    callId: str


class ToolResults(ReplyModel):
    success: Literal[True]
    data: list[JsonObject] = Field(description="One result for each call, to hand to the model")
    confirmations: list[HeldCall] = Field(description="For a person, and never for the model")


async def run_tool_calls(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    sent = ToolCalls.parse(request.fields)
    translation = MODEL_FORMATS[sent.format]
    asked = [translation.call.parse(c, within=f"calls.{n}") for n, c in enumerate(sent.calls)]
    calls = [
        Call(
            call.name,
            call.arguments,
            call.id or "",
            sent.conversation_id or "",
            sent.user_fields,
            sent.variables or {},
            source=sent.format,
            shares_id=True,
            turn=sent.turn,
            caller_said=sent.caller_said or "",
        )
        for call in asked
    ]
    results = await request.invoke(toolbox, calls)
    held = [
        HeldCall(**each.confirmation, callId=each.call_id) for each in results if each.confirmation
    ]
    answers = list(map(translation.answer, asked, results))
    return json_response(
        ToolResults.model_construct(success=True, data=answers, confirmations=held)
    )


CALL_ROUTES = [
    CallRoute(
        "POST",
        "/agents/{agent_id}/tool-calls",
        run_tool_calls,
        Operation(
            "Run a model provider's tool calls",
            Scope.INVOKE,
            body=ToolCalls,
            reply=ToolResults,
            is_wrapped=False,
        ),
    )
]
