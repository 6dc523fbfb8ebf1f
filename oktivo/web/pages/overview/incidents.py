"""The overview's failing tools, each with the customer whom it affects."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from logs_app.labels import error_label
from logs_app.models import Incident
from oktivo.accounts.access import Actor
from tools_app.selectors import list_links, list_tools


class FailingTool(NamedTuple):
    incident: Incident
    # A name, a count such as "3 customers", or empty.
    customer: str
    cause: str


def list_failing_tools(actor: Actor, incidents: Sequence[Incident]) -> list[FailingTool]:
    # A member has one customer. A connection that fills a slot has its customer in its label.
    tool_ids = [] if actor.customer_id else [each.tool_id for each in incidents]
    customers = _name_customers(actor, tool_ids)
    return [
        FailingTool(
            each,
            "" if each.connection_id else customers.get(each.tool_id, ""),
            error_label(each.error),
        )
        for each in incidents
    ]


def _name_customers(actor: Actor, tool_ids: Sequence[str]) -> dict[str, str]:
    """By tool: its owner or, if it is the organization's, the customers whose agents have it."""
    owned = list_tools(actor).filter(id__in=tool_ids).exclude(customer=None)
    links = list_links(actor).filter(tool_id__in=tool_ids).order_by()
    names = defaultdict[str, dict[str, str]](dict)
    for tool_id, customer_id, name in (
        *owned.values_list("id", "customer", "customer__name"),
        *links.values_list("tool", "agent__customer", "agent__customer__name").distinct(),
    ):
        names[tool_id][customer_id] = name
    return {
        tool_id: f"{len(found)} customers" if len(found) > 1 else next(iter(found.values()))
        for tool_id, found in names.items()
    }
