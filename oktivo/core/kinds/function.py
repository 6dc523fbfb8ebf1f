"""A signed POST with the call's id, which the reply must repeat beside its result."""

from typing import TYPE_CHECKING

from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.kinds.base import ToolKind
from oktivo.core.placeholders import Values
from oktivo.core.results import CallFailure

if TYPE_CHECKING:
    from oktivo.core.spec import ToolSpec


def _envelope(spec: "ToolSpec", values: Values, inputs: JsonObject, call_id: str) -> JsonObject:
    return {
        "version": "1",
        "tool_call_id": call_id,
        "name": spec.tool_name,
        "arguments": inputs,
        "conversation_id": values.get("conversation", {}).get("id"),
    }


def _check_reply(status: int, reply: Json, call_id: str) -> None:
    if not isinstance(reply, dict) or reply.get("tool_call_id") != call_id or "result" not in reply:
        detail = "The reply must have this call's tool_call_id, and a result"
        raise CallFailure("invalid_function_response", detail, status=status)


KIND = ToolKind(
    family="webhook",
    title="Function",
    summary="Gets a call's id and arguments, and returns that id.",
    always_posts=True,
    reply_rule="It repeats the request's tool_call_id, and the agent is told the result.",
    reply_example='{"tool_call_id": "…", "result": {"status": "shipped"}}',
    envelope=_envelope,
    is_signed=True,
    needs_json_reply=True,
    check_reply=_check_reply,
    result_key="result",
)
