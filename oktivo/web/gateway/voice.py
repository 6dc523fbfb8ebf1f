"""Vapi and Retell. A phone call is one conversation. Neither can confirm a held call."""

import math

from starlette.responses import Response

from oktivo.accounts.access import Scope
from oktivo.core.formats import Platform, retell, vapi
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.turns import CallerTurn, read_transcript
from oktivo.web.gateway.routes import CallRequest, CallRoute, json_response
from oktivo.web.operations import Operation
from tools_app.runtime import Call, invoke_batch


async def answer_vapi(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    message = vapi.ServerMessage.parse(request.fields).message
    if message.get("type") != "tool-calls":
        return json_response({})
    sent = vapi.ToolCallsMessage.parse(message, within="message")
    turn = read_transcript(sent.transcript, "message")
    calls = [
        _on_the_line(
            "vapi",
            call.name,
            call.arguments,
            sent.conversation_id,
            sent.caller_number,
            turn,
            call.id,
        )
        for call in sent.calls
    ]
    called = [tool.spec for call in calls if (tool := toolbox.tools.get(call.tool_name))]
    seconds = vapi.seconds_to_answer(called) if called else math.inf
    results = await invoke_batch(request.runtime, toolbox, calls, seconds=seconds)
    return json_response({"results": list(map(vapi.answer, sent.calls, results))})


async def answer_retell(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    sent = retell.FunctionRequest.parse(request.fields)
    phone = sent.call or retell.PhoneCall()
    turn = read_transcript(phone.transcript_object, "content")
    call = _on_the_line("retell", sent.name, sent.args, phone.call_id, phone.caller_number, turn)
    [result] = await invoke_batch(request.runtime, toolbox, [call])
    return json_response(retell.answer(result))


def _on_the_line(
    platform: Platform,
    name: str,
    arguments: Json,
    conversation_id: str | None,
    caller_number: str | None,
    turn: CallerTurn,
    call_id: str = "",
) -> Call:
    return Call(
        name,
        arguments,
        call_id,
        conversation_id or "",
        variables={"caller_number": caller_number} if caller_number else {},
        source=platform,
        can_confirm=False,
        turn=turn.number,
        caller_said=turn.said,
    )


CALL_ROUTES = [
    CallRoute(
        "POST",
        "/agents/{agent_id}/vapi",
        answer_vapi,
        Operation(
            "Answer a server message from Vapi",
            Scope.INVOKE,
            body=vapi.ServerMessage,
            reply=JsonObject,
            is_wrapped=False,
        ),
        key_header=b"x-vapi-secret",
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/retell",
        answer_retell,
        Operation(
            "Run a custom function for Retell",
            Scope.INVOKE,
            body=retell.FunctionRequest,
            reply=Json,
            is_wrapped=False,
        ),
    ),
]
