"""What the pages of MCP servers and of their tools have in common."""

from django.urls import reverse

from tools_app.models import McpServer


def server_url(server: McpServer) -> str:
    return f"{reverse('mcp:edit')}?id={server.id}"
