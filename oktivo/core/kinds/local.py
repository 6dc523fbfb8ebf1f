"""Handed back to the caller, or sent to the agent's callback as a function."""

from oktivo.core.kinds import function
from oktivo.core.kinds.base import ToolKind

KIND = ToolKind(
    family="client",
    title="Run in my own app",
    summary="The call is handed back to your app.",
    badge="LOCAL",
    has_endpoint=False,
    envelope=function.KIND.envelope,
)
