from django.db.models import QuerySet

from agents_app.models import Agent
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found


def live_agents() -> QuerySet[Agent]:
    """Every organization's, for the runtime and the internal routes."""
    return Agent.unscoped.filter(deleted_at=None).select_related("customer__organization")


def list_agents(actor: Actor) -> QuerySet[Agent]:
    return actor.owned(live_agents(), agent_field="id")


def get_agent(actor: Actor, agent_id: str) -> Agent:
    return found(list_agents(actor), agent_id, "Agent")
