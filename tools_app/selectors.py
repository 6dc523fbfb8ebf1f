from collections.abc import Collection

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from agents_app.models import Agent
from agents_app.selectors import list_agent_names, list_agents
from oktivo.accounts.access import Actor, Feature, Scope, require_feature
from oktivo.accounts.selectors import found, list_customers
from oktivo.connections.models import Connection
from oktivo.core.checks import missing_variables
from oktivo.core.formats import toolset_warnings
from oktivo.core.typed_arguments import depends_on_time_zone
from tools_app.access import available_to
from tools_app.models import Link, Tool


def list_tools(actor: Actor, *, deleted_too: bool = False) -> QuerySet[Tool]:
    """Shared and inline. A key for one agent sees only that agent's."""
    tools = Tool.unscoped.filter(organization_id=actor.organization_id).select_related("connection")
    if actor.customer_id:
        tools = tools.filter(available_to(actor.customer_id))
    if actor.agent_id:
        tools = tools.filter(_of_agent(actor.agent_id))
    return tools if deleted_too else tools.filter(deleted_at=None)


def list_shared_tools(actor: Actor) -> QuerySet[Tool]:
    return list_tools(actor).filter(agent=None)


def list_shared_names(organization_id: str) -> QuerySet[Tool, str]:
    """Shared tools' names are unique across an organization, whoever can see the tools."""
    shared = Tool.unscoped.filter(organization_id=organization_id, agent=None, deleted_at=None)
    return shared.values_list("name", flat=True)


def get_tool(
    actor: Actor, tool_id: str, *, shared: bool | None = None, deleted_too: bool = False
) -> Tool:
    tools = list_tools(actor, deleted_too=deleted_too)
    if shared is not None:
        tools = tools.filter(agent__isnull=shared)
    tool = found(tools, tool_id, "Tool")
    if tool.agent:
        require_tools(tool.agent)
    return tool


def can_change(actor: Actor, tool: Tool) -> bool:
    """Whether the actor may change a tool that they can see. Scopes aren't checked."""
    return not tool.is_shared or actor.can_change(tool.customer_id)


def may_change(actor: Actor, tool: Tool) -> bool:
    return Scope.TOOLS_WRITE in actor.scopes and can_change(actor, tool)


def is_organization_wide(connection: Connection | None) -> bool:
    return connection is not None and not connection.is_private and not connection.customer_id


def require_tools(agent: Agent) -> None:
    require_feature(agent.customer.active_features, Feature.DYNAMIC_TOOLS)


def list_assignable_agents(
    actor: Actor, *, customer_id: str | None = None, also: Collection[str] = ()
) -> list[tuple[str, str, str]]:
    """The agents that may be given tools, and those in `also`.

    Each is its id, its name and, when they don't all have the same, its customer's name.
    """
    customers = {customer.id: customer for customer in list_customers(actor)}
    taking = {key for key, c in customers.items() if Feature.DYNAMIC_TOOLS in c.active_features}
    agents, kept = list_agent_names(actor).order_by("name", "id"), set(also)
    if customer_id:
        agents = agents.filter(customer_id=customer_id)
    rows = [
        (key, name, owner)
        for key, name, owner in agents.values_list("id", "name", "customer")
        if owner in taking or key in kept
    ]
    has_several = len({owner for _, _, owner in rows}) > 1
    return [(key, name, customers[owner].name if has_several else "") for key, name, owner in rows]


def tools_of(agent: Agent) -> QuerySet[Tool]:
    """An agent's inline and linked tools, active or not, in the order that they were made."""
    tools = Tool.unscoped.filter(_of_agent(agent.id), deleted_at=None)
    return tools.select_related("connection").order_by("id")


def resolve_tools(agent: Agent) -> list[Tool]:
    """The active tools that an agent's calls reach.

    An inline tool hides a shared one of its name.
    """
    if Feature.DYNAMIC_TOOLS not in agent.customer.active_features:
        return []
    tools = list(tools_of(agent).filter(is_active=True))
    inline = {tool.name for tool in tools if not tool.is_shared}
    return [tool for tool in tools if not (tool.is_shared and tool.name in inline)]


def list_savers(tools: QuerySet[Tool]) -> dict[str, list[str]]:
    """For each saved value's name, the names of the tools that save it."""
    savers: dict[str, list[str]] = {}
    saving = tools.alias(text=Cast("fields", TextField())).filter(text__contains='"saveFields":{"')
    for tool in saving.order_by("name"):
        for name in tool.spec.save_fields:
            if tool.name not in savers.setdefault(name, []):
                savers[name].append(tool.name)
    return savers


def list_links(actor: Actor) -> QuerySet[Link]:
    """The links of the agents that the actor can see."""
    return Link.unscoped.filter(agent__in=list_agents(actor)).order_by("id")


def list_linked_ids(agents: Collection[Agent]) -> dict[str, list[str]]:
    """By agent's id, the ids of its shared tools, in the order that they were linked."""
    linked: dict[str, list[str]] = {agent.id: [] for agent in agents}
    links = Link.unscoped.filter(agent_id__in=linked).order_by("id")
    for agent_id, tool_id in links.values_list("agent_id", "tool_id"):
        linked[agent_id].append(tool_id)
    return linked


def link_warnings(tool: Tool, agent: Agent) -> list[str]:
    warnings = [
        f"{tool.name} uses the variable {name}, which {agent.name} lacks: "
        "add it to the agent, or send it with each call"
        for name in missing_variables(tool.spec, agent.spec.variables)
    ]
    if agent.spec.time_zone == "UTC" and depends_on_time_zone(tool.spec):
        warnings.append(
            f"The time zone of {agent.name} is still UTC, and its tools take dates or times: "
            "set the zone that its callers mean"
        )
    return warnings


def agent_warnings(agent: Agent) -> list[str]:
    """What a provider would refuse in the tools that an agent offers, taken together."""
    names = set(tools_of(agent).filter(is_active=True).values_list("name", flat=True))
    return warn_of_crowding(agent, names)


def warn_of_crowding(agent: Agent, names: set[str]) -> list[str]:
    """`agent_warnings`, given the names of its active tools."""
    offered = sum(map(agent.spec.offers, names)) + bool(agent.spec.transfers)
    return [f"{agent.name}: {warning}" for warning in toolset_warnings(offered)]


def _of_agent(agent_id: str) -> Q:
    linked = Link.unscoped.filter(agent_id=agent_id).values("tool_id")
    inline = Tool.unscoped.filter(agent_id=agent_id).values("id")
    # For an OR of the two, PostgreSQL would read every organization's tools.
    return Q(id__in=inline.union(linked, all=True))
