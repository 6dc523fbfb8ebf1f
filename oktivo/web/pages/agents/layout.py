"""The layout that an agent's pages share, and agents' labels in lists of choices."""

from collections import Counter
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import render

from agents_app.models import Agent
from oktivo.accounts.access import Scope
from oktivo.web.pages.base import ActorRequest


def show(request: ActorRequest, template: str, agent: Agent, **context: Any) -> HttpResponse:
    shared = {"agent": agent, "can_write": Scope.AGENTS_WRITE in request.actor.scopes}
    return render(request, f"agents/{template}", shared | context)


def name_agents(agents: QuerySet[Agent]) -> dict[str, str]:
    """Agents' labels by id, in order. A label names the customer, since customers reuse names."""
    in_order = agents.order_by(Lower("name"), "id")
    rows = list(in_order.values_list("id", "name", "customer__name"))
    uses = Counter(name for _, name, _ in rows)
    return {
        agent_id: f"{name} · {customer}" if uses[name] > 1 else name
        for agent_id, name, customer in rows
    }
