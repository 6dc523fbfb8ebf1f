"""The three types that the pages sort a tool's kinds into."""

from tools_app.models import Tool

FAMILIES = {"client": ("request", "local"), "webhook": ("webhook", "function"), "mcp": ("mcp",)}
LABELS = {"client": "Client", "webhook": "Webhook", "mcp": "MCP"}


def tool_type_of(kind: str) -> str:
    return next(family for family, kinds in FAMILIES.items() if kind in kinds)


def edit_url(tool: Tool) -> str:
    return f"/tools/edit/{tool_type_of(tool.kind)}?id={tool.id}"
