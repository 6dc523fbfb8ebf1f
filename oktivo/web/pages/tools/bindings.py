"""How each agent fills a tool's slot, and an admin's approval of its request."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import reverse

from agents_app.models import Agent
from logs_app.labels import error_label
from logs_app.models import Incident
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.base import POST, ActorRequest, go, page, toast
from tools_app.actions.tools import update_tool
from tools_app.bindings import explain_unfilled, name_bound
from tools_app.models import Tool

_SHOWN = 100
# Each state's tone, in the order that they are listed.
_TONES = {
    "Failing": "danger",
    "Can't be used": "danger",
    "Needs sign-in": "warning",
    "Not connected": "warning",
    "Connected": "success",
}


@dataclass(frozen=True, slots=True)
class BindingRow:
    agent: Agent
    state: str
    # Its name and address.
    connection: tuple[str, str] | None = None
    detail: str = ""
    incident: Incident | None = None

    @property
    def tone(self) -> str:
        return _TONES[self.state]


def describe_bindings(
    actor: Actor, tool: Tool, agents: QuerySet[Agent], incidents: Sequence[Incident]
) -> JsonObject:
    """The agents that need attention come first."""
    failing = {incident.connection_id: incident for incident in incidents}
    loaded = agents.select_related("customer").prefetch_related("bindings__connection")
    rows = [_describe(actor, tool, agent, failing) for agent in loaded]
    rows.sort(key=lambda row: (list(_TONES).index(row.state), row.agent.name.casefold()))
    return {
        "rows": rows[:_SHOWN],
        "more": len(rows[_SHOWN:]),
        "counts": list(Counter(row.state for row in rows).items()),
        "awaits_approval": not tool.is_approved and any(_is_shared(tool, row) for row in rows),
    }


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST, role="admin")
def approve(request: ActorRequest, tool_id: str, number: int) -> HttpResponse:
    """Saves the revision that the admin saw, unchanged."""
    update_tool(request.actor, tool_id=tool_id, changes={"revision": number})
    toast(request, "Request approved")
    return go(request, reverse("tools:detail", args=[tool_id]))


def _describe(actor: Actor, tool: Tool, agent: Agent, failing: dict[str, Incident]) -> BindingRow:
    connection = agent.bound_connections.get(tool.spec.connection_slot or "")
    if connection is None:
        return BindingRow(agent, "Not connected")
    name = name_bound(actor, connection)
    if problem := explain_unfilled(tool, agent):
        return BindingRow(agent, "Can't be used", name, problem)
    if connection.needs_sign_in:
        return BindingRow(agent, "Needs sign-in", name)
    if incident := failing.get(connection.id):
        return BindingRow(agent, "Failing", name, error_label(incident.error), incident)
    return BindingRow(agent, "Connected", name)


def _is_shared(tool: Tool, row: BindingRow) -> bool:
    connection = row.agent.bound_connections.get(tool.spec.connection_slot or "")
    return connection is not None and connection.customer_id is None
