from django.db.models import QuerySet

from agents_app.models import Agent
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found


def live_agents() -> QuerySet[Agent]:
    """The agents of every organization, for the runtime and the internal routes."""
    return Agent.unscoped.filter(deleted_at=None).select_related("customer__organization")


def list_agents(actor: Actor) -> QuerySet[Agent]:
    # A join would build each agent's customer and organization anew, which doubles a list's cost.
    return _visible_to(actor).select_related(None).prefetch_related("customer__organization")


def list_agent_names(actor: Actor) -> QuerySet[Agent]:
    """Agents in order, with only their names and customers' ids loaded."""
    return _visible_to(actor).select_related(None).only("name", "customer").order_by("name")


def get_agent(actor: Actor, agent_id: str, *, deleted_too: bool = False) -> Agent:
    agents = Agent.unscoped.all() if deleted_too else live_agents()
    return found(actor.owned(agents, agent_field="id"), agent_id, "Agent")


def _visible_to(actor: Actor) -> QuerySet[Agent]:
    return actor.owned(live_agents(), agent_field="id")
