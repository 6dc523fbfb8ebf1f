"""What the pages of MCP servers and of their tools have in common."""

from django import forms
from django.urls import reverse

from oktivo.accounts.access import Actor
from oktivo.web.forms import described
from tools_app.models import McpServer
from tools_app.selectors import list_tool_takers


def server_url(server: McpServer) -> str:
    return f"{reverse('mcp:edit')}?id={server.id}"


def agents_field(actor: Actor, server: McpServer, label: str) -> forms.MultipleChoiceField:
    """The agents that can have this server's tools."""
    agents = [a for a in list_tool_takers(actor) if server.customer_id in (None, a.customer_id)]
    names_customers = len({agent.customer_id for agent in agents}) > 1
    return forms.MultipleChoiceField(
        label=label,
        required=False,
        choices=[
            (each.id, described(each.name, each.customer.name if names_customers else ""))
            for each in agents
        ],
        widget=forms.CheckboxSelectMultiple({"class": "checks"}),
    )
