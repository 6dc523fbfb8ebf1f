"""Any HTTP request, as the tool's author wrote it."""

from oktivo.core.kinds.base import ToolKind

KIND = ToolKind(
    family="client",
    title="Call an API",
    summary="Oktivo sends the request for you.",
    allows_empty_reply=True,
)
