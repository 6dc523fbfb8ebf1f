"""The three types that the pages sort a tool's kinds into."""

from oktivo.core.kinds import traits_of
from tools_app.models import Tool

LABELS = {"client": "Client", "webhook": "Webhook", "mcp": "MCP"}


def tool_type_of(kind: str) -> str:
    return traits_of(kind).family


def edit_url(tool: Tool) -> str:
    return f"/tools/edit/{tool_type_of(tool.kind)}?id={tool.id}"
