"""What the pages of MCP servers and of their tools have in common."""

from django import forms
from django.urls import reverse

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor, Feature
from oktivo.web.forms import described
from tools_app.models import McpServer


def server_url(server: McpServer) -> str:
    return f"{reverse('mcp:edit')}?id={server.id}"


def agents_field(actor: Actor, server: McpServer, label: str) -> forms.MultipleChoiceField:
    """The agents that can have this server's tools."""
    agents = [
        agent
        for agent in list_agents(actor).order_by("name", "id")
        if server.customer_id in (None, agent.customer_id)
        and Feature.DYNAMIC_TOOLS in agent.customer.active_features
    ]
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
