"""Every kind of tool. Other code asks a kind for a trait, and never compares its name."""

from oktivo.core.kinds import function, local, mcp, request, webhook
from oktivo.core.kinds.base import ToolKind

KINDS: dict[str, ToolKind] = {
    "request": request.KIND,
    "webhook": webhook.KIND,
    "function": function.KIND,
    "local": local.KIND,
    "mcp": mcp.KIND,
}


def traits_of(kind: object) -> ToolKind:
    """For a name that may not be valid yet. An unknown one reads as the default kind."""
    return KINDS.get(str(kind), request.KIND)
