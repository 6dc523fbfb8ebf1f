"""A signed request with the tool's name, its input and the end user."""

from typing import TYPE_CHECKING

from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds.base import ToolKind
from oktivo.core.placeholders import Values, public_user

if TYPE_CHECKING:
    from oktivo.core.spec import ToolSpec


def _envelope(spec: "ToolSpec", values: Values, inputs: JsonObject, call_id: str) -> JsonObject:
    return {"tool": spec.tool_name, "input": inputs, "user": public_user(values.get("user", {}))}


KIND = ToolKind(
    family="webhook",
    title="Webhook",
    summary="Gets the tool's name, its input and the user.",
    reply_rule="The agent is told what the JSON holds.",
    reply_example='{"status": "shipped", "arrives": "Tuesday"}',
    envelope=_envelope,
    sends_user=True,
    is_signed=True,
    needs_json_reply=True,
)
