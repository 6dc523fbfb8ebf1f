"""The events of a chat turn. Each is a JSON object with a `type`."""

from agents_app.chat.history import ChatHistory, ChatStep
from oktivo.core.arguments import read_arguments
from oktivo.core.errors import Refusal
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallFailure, CallResult, Confirmation, Ending
from oktivo.core.spec import ToolSpec

Event = JsonObject

CONFIRM = "__era_confirm__"
DECLINE = "__era_decline__"


def text(piece: str) -> Event:
    return {"type": "text", "text": piece}


def tool_call(step: ChatStep, spec: ToolSpec | None) -> Event:
    # The tool's "Booking that now" line would be untrue of a call that may be held.
    will_run = spec and (step.state == "held" or not (spec.requires_confirmation or spec.read_back))
    return {
        "type": "tool_call",
        "id": step.id,
        "name": step.name,
        "displayName": spec.title if spec else step.name,
        "arguments": _readable(step.arguments),
        "start": spec.messages.get("start") if spec and will_run else None,
    }


def tool_delayed(step: ChatStep, spec: ToolSpec | None) -> Event:
    line = spec.messages.get("delayed") if spec else None
    return {"type": "tool_delayed", "id": step.id, "name": step.name, "delayed": line}


def tool_result(step: ChatStep, ending: Ending) -> Event:
    return {
        "type": "tool_result",
        "id": step.id,
        "name": step.name,
        "success": ending.outcome == "succeeded",
        "outcome": ending.outcome,
        "result": ending.result,
        "error": ending.error,
        "repeated": False,
        "durationMs": None,
        "logId": step.log_id,
        "mock": False,
    }


def call_result(step: ChatStep, result: CallResult, *, is_mock: bool) -> Event:
    """The `tool_result` event of a call that Oktivo ran, with its extra details."""
    known = {"repeated": result.repeated, "durationMs": result.duration_ms, "mock": is_mock}
    return tool_result(step, result.ending) | known


def error(refusal: Refusal) -> Event:
    return {"type": "error", "message": refusal.message, "status": refusal.status}


def done(said: str, history: ChatHistory, conversation_id: str) -> Event:
    holds = [step.confirmation for step in history.waiting("held") if step.confirmation]
    is_cut = said and history.entries and history.entries[-1].is_cut
    return {
        **({"cutOff": True} if is_cut else {}),
        "type": "done",
        "text": said,
        "toolCalls": [
            {"id": step.id, "name": step.name, "arguments": step.inputs}
            for step in history.waiting("handed_back")
        ],
        "confirmation": _confirmation_required(holds[0]) if holds else None,
        "conversationId": conversation_id,
    }


def _confirmation_required(hold: Confirmation) -> Event:
    return {
        "type": "confirmation_required",
        "id": hold["id"],
        "name": hold["name"],
        "display_name": hold["displayName"],
        "input": hold["input"],
        "confirm": CONFIRM,
        "decline": DECLINE,
    }


def _readable(arguments: Json) -> Json:
    try:
        return read_arguments(arguments)
    except CallFailure:
        return arguments
