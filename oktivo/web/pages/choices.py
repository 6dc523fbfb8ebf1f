"""Agents, customers and connections, as a form offers them."""

from collections import Counter
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.forms import ChoiceField

from agents_app.models import Agent
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import list_customers
from oktivo.connections.models import Connection
from oktivo.connections.selectors import list_connections


def name_agents(agents: QuerySet[Agent]) -> dict[str, str]:
    """Agents' labels by id, in order. A label names the customer, since customers reuse names."""
    in_order = agents.order_by(Lower("name"), "id")
    rows = list(in_order.values_list("id", "name", "customer__name"))
    uses = Counter(name for _, name, _ in rows)
    return {
        agent_id: f"{name} · {customer}" if uses[name] > 1 else name
        for agent_id, name, customer in rows
    }


def customer_choices(actor: Actor) -> list[tuple[str, str]]:
    return list(list_customers(actor).order_by("name").values_list("id", "name"))


class OwnerField(ChoiceField):
    """Who something is for. It cleans to "" for the whole organization.

    With `must_choose` nothing is chosen beforehand, so that no hurried save is for everyone.
    """

    _WHOLE = "organization"

    def __init__(self, label: str, whole: str, others: list[Any], *, must_choose: bool) -> None:
        first = [("", "Choose…"), (self._WHOLE, whole)] if must_choose else [("", whole)]
        super().__init__(label=label, choices=[*first, *others], required=must_choose)
        self.error_messages["required"] = "Choose who it is for"

    def clean(self, value: Any) -> str:
        chosen: str = super().clean(value)
        return "" if chosen == self._WHOLE else chosen


def connection_choices(actor: Actor, attached_id: str | None) -> list[tuple[str, str]]:
    return [
        (each.id, f"{name_connection(actor, each)} ({', '.join(each.origins)})")
        for each in list_connections(actor).select_related("customer").order_by("name")
        if each.id == attached_id or actor.can_change(each.customer_id)
    ]


def name_connection(actor: Actor, connection: Connection) -> str:
    """A connection's label, with its customer if the user sees several customers' connections."""
    owner = None if actor.customer_id else connection.customer
    return f"{connection.name} · {owner.name}" if owner else connection.name
