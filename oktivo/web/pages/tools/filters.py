"""Narrows the list of tools by agent, customer and state."""

from django.db.models import Q, QuerySet
from django.http import QueryDict

from agents_app.selectors import list_agent_names
from logs_app.selectors import list_open_incidents
from oktivo.accounts.access import Actor
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import kinds_where
from oktivo.web.pages.choices import customer_choices
from tools_app.models import Tool
from tools_app.selectors import list_links

FILTERS = ("agentId", "customerUID", "state")

_STATES = {
    "on": "Switched on",
    "off": "Switched off",
    "failing": "Failing",
    "untested": "Untested",
    "unused": "No agents",
}
_TESTABLE = kinds_where(lambda kind: kind.has_endpoint)


def filter_tools(actor: Actor, tools: QuerySet[Tool], query: QueryDict) -> QuerySet[Tool]:
    """A customer's tools are its own, and the organization's that its agents have."""
    agent_id, customer_id, state = (query.get(name, "").replace("\0", "") for name in FILTERS)
    if not (agent_id or customer_id or state):
        return tools
    links = list_links(actor).order_by().values("tool")
    if agent_id:
        tools = tools.filter(Q(agent=agent_id) | Q(id__in=links.filter(agent=agent_id)))
    if customer_id:
        linked = links.filter(agent__customer=customer_id)
        tools = tools.filter(Q(customer=customer_id) | Q(id__in=linked))
    match state:
        case "on" | "off":
            return tools.filter(is_active=state == "on")
        case "failing":
            return tools.filter(id__in={each.tool_id for each in list_open_incidents(actor, tools)})
        case "untested":
            unverified = tools.filter(verified_at=None, kind__in=_TESTABLE)
            return unverified.exclude(id__in=_list_mock_ids(unverified))
        case "unused":
            return tools.filter(agent=None).exclude(id__in=links)
    return tools


def _list_mock_ids(tools: QuerySet[Tool]) -> list[str]:
    """The stored text narrows them down. A fixed value may be named "mock" too, so each is read."""
    likely = tools.filter(fields__contains='"mock":true').values_list("id", "fields")
    return [tool_id for tool_id, fields in likely if fields.get("mock")]


def list_filters(actor: Actor, query: QueryDict) -> list[JsonObject]:
    """The selects, less those with nothing to choose between."""
    customers = dict(customer_choices(actor))
    agents = {
        key: f"{name} · {customers[owner]}" if len(customers) > 1 else name
        for key, name, owner in list_agent_names(actor).values_list("id", "name", "customer")
    }
    selects = zip(
        FILTERS, ("Agent", "Customer", "State"), (agents, customers, _STATES), strict=True
    )
    return [
        {"name": name, "label": label, "choices": choices.items(), "chosen": query.get(name)}
        for name, label, choices in selects
        if len(choices) > 1 or query.get(name) in choices
    ]
