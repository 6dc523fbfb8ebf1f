"""Vapi, Retell and ElevenLabs. A phone call is one conversation. None can confirm a held call."""

import math

from pydantic import Field
from starlette.responses import Response

from agents_app.conversations import conversation_key
from oktivo.accounts.access import Scope
from oktivo.core.agent import Context
from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.formats import elevenlabs, retell, vapi
from oktivo.core.formats.calls import ForeignModel, fit_name
from oktivo.core.formats.platforms import start_variables
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.turns import CallerTurn, read_transcript
from oktivo.web.gateway.routes import CallRequest, CallRoute, json_response
from oktivo.web.gateway.vapi_pushes import push_result
from oktivo.web.operations import Operation
from tools_app.runtime import Call, Toolbox, start_conversation, waiters_of


class WaitQuery(ForeignModel):
    wait: bool = Field(default=False, description="Waits for a slow tool, in place of `pending`")


async def answer_vapi(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    message = vapi.ServerMessage.parse(request.fields).message
    if message.get("type") != "tool-calls":
        return json_response(await _answer_vapi_event(request, toolbox, message))
    sent = vapi.ToolCallsMessage.parse(message, within="message")
    turn = read_transcript(sent.transcript, "message")
    calls = [
        _build_call(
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
    results = await request.invoke(toolbox, calls, seconds=seconds)
    for call, result in zip(calls, results, strict=True):
        tool = toolbox.tools.get(call.tool_name)
        if result.ending.outcome == "pending":
            # The call that it joined will bring the result.
            is_owed = not result.repeated
        else:
            is_owed = tool is not None and vapi.is_async(tool.spec)
        if is_owed and sent.control_url:
            request.runtime.spawn(
                push_result(
                    request.runtime, toolbox.agent_id, sent.control_url, call.tool_name, result
                ),
                request.runtime.capacity.take(waiters_of(toolbox), is_call=False),
            )
    return json_response({"results": list(map(vapi.answer, sent.calls, results))})


async def _answer_vapi_event(request: CallRequest, toolbox: Toolbox, message: JsonObject) -> Json:
    is_asking = message.get("type") == "assistant-request"
    has_begun = (message.get("type"), message.get("status")) == ("status-update", "in-progress")
    if not (is_asking or has_begun):
        return {}
    sent = vapi.CallMessage.parse(message, within="message")
    assistant_id = vapi.ServerQuery.parse(request.query).assistant_id
    variables = await _start(
        request, toolbox, sent.conversation_id, sent.caller_number, is_notice=has_begun
    )
    if not (is_asking and assistant_id):
        return {}
    return vapi.answer_start(assistant_id, variables)


async def answer_retell(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    fields = request.fields
    if "event" in fields and "name" not in fields:
        return json_response(await _answer_retell_event(request, toolbox, fields))
    sent = retell.FunctionRequest.parse(fields)
    phone = sent.call or retell.PhoneCall()
    turn = read_transcript(phone.transcript_object, "content")
    call = _build_call("retell", sent.name, sent.args, phone.call_id, phone.caller_number, turn)
    call.waits = WaitQuery.parse(request.query).wait
    [result] = await request.invoke(toolbox, [call])
    return json_response(retell.answer(result))


async def _answer_retell_event(request: CallRequest, toolbox: Toolbox, fields: JsonObject) -> Json:
    sent = retell.CallEvent.parse(fields)
    phone = sent.call_inbound or sent.call or retell.PhoneCall()
    if sent.event == "call_inbound":
        variables = await _start(request, toolbox, phone.call_id, phone.caller_number)
        return retell.answer_start(variables)
    if sent.event == "call_started":
        await _start(request, toolbox, phone.call_id, phone.caller_number, is_notice=True)
    return {}


async def answer_elevenlabs(request: CallRequest) -> Response:
    """A tool's failure is a 200 too, since ElevenLabs hides any other answer from the model."""
    toolbox = await request.toolbox()
    fields = request.fields if request.body else {}
    sent = elevenlabs.ToolRequest.parse(fields)
    name, arguments = fit_name(request.params["tool_name"]), elevenlabs.arguments_in(fields)
    call = _build_call(
        "elevenlabs", name, arguments, sent.conversation_id, sent.caller_number, sent.turn
    )
    call.waits = WaitQuery.parse(request.query).wait
    [result] = await request.invoke(toolbox, [call])
    return json_response(result.result)


async def start_elevenlabs(request: CallRequest) -> Response:
    toolbox = await request.toolbox()
    sent = elevenlabs.StartRequest.parse(request.fields)
    variables = await _start(request, toolbox, sent.conversation_id, sent.caller_id)
    return json_response(elevenlabs.answer_start(variables))


async def _start(
    request: CallRequest,
    toolbox: Toolbox,
    conversation_id: str | None,
    caller_number: str | None,
    *,
    is_notice: bool = False,
) -> JsonObject:
    """Gives the prompt's variables. A notice takes no reply, and may follow another start."""
    request.runtime.warm_up.begin(toolbox)
    if is_notice and not (conversation_id and toolbox.agent.on_start):
        return {}
    variables: JsonObject = {}
    if conversation_id:
        key = conversation_key(toolbox.agent_id, conversation_id)
        state = await request.runtime.conversation(key)
        if is_notice and state.has_started:
            return {}
        # Whoever placed the call may have stored variables for it, which the platform doesn't know.
        variables = state.variables
    if caller_number:
        variables = {**variables, CALLER_NUMBER: caller_number}
    context = Context.model_construct(variables=variables)
    started = await start_conversation(request.runtime, toolbox, conversation_id or "", context)
    specs = {name: tool.spec for name, tool in toolbox.all_tools.items()}
    return start_variables(started.results, specs, started.today)


def _build_call(
    platform: str,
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
        variables={CALLER_NUMBER: caller_number} if caller_number else {},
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
            query=vapi.ServerQuery,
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
            "Run a custom function, or start a call, for Retell",
            Scope.INVOKE,
            query=WaitQuery,
            body=retell.FunctionRequest,
            reply=Json,
            is_wrapped=False,
        ),
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/elevenlabs",
        start_elevenlabs,
        Operation(
            "Start a conversation for ElevenLabs",
            Scope.INVOKE,
            body=elevenlabs.StartRequest,
            reply=JsonObject,
            is_wrapped=False,
        ),
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/elevenlabs/{tool_name}",
        answer_elevenlabs,
        Operation(
            "Run a webhook tool for ElevenLabs",
            Scope.INVOKE,
            query=WaitQuery,
            body=elevenlabs.ToolRequest,
            reply=Json,
            is_wrapped=False,
        ),
    ),
]
