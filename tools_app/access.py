"""Who may have a tool.

A tool has one customer, or is organization-wide. An admin may give an organization-wide tool to
any agent. A member links only the tools that they can see, which `available_to` decides.
"""

from django.db.models import Q

from agents_app.models import Agent
from tools_app.models import Link


def may_have(agent: Agent, owner_id: str | None) -> bool:
    """Whether the agent may use a tool of this customer's, or an organization-wide one."""
    return owner_id in (None, agent.customer_id)


def allowed_for(agent: Agent) -> Q:
    """The tools that the agent may have: `may_have` as a query."""
    return Q(customer_id=None) | Q(customer_id=agent.customer_id)


def available_to(customer_id: str) -> Q:
    """The tools that are there for a customer's members and keys."""
    given = Link.unscoped.filter(agent__customer_id=customer_id, is_self_service=False)
    is_offered = Q(is_open_to_all=True) | Q(id__in=given.values("tool_id"))
    return Q(customer_id=customer_id) | (Q(customer_id=None) & is_offered)
