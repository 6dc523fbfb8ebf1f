"""Links between agents and shared tools. Each change returns its warnings."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from django.db.models import Count, QuerySet, prefetch_related_objects

from agents_app.models import Agent
from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.audit import action, describe_event, record_all
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.formats import toolset_warnings
from oktivo.core.ids import new_id
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from tools_app.access import may_have
from tools_app.bindings import slot_warnings
from tools_app.models import Link, Tool, Version
from tools_app.selectors import (
    agent_warnings,
    get_tool,
    link_warnings,
    list_links,
    list_shared_tools,
    require_tools,
)

_NO_SUCH_TOOL = "Shared tool not found or has been deleted"


@action
def link_tool(actor: Actor, *, agent_id: str, tool_id: str) -> tuple[Tool, list[str]]:
    agent = _get_changeable_agent(actor, agent_id)
    [tool] = _get_linkable(actor, agent, [tool_id])
    if Link.unscoped.filter(agent_id=agent.id, tool_id=tool.id).exists():
        raise Conflict("Tool is already linked to this agent")
    return tool, add_links(actor, [(tool, agent)])


@action
def unlink_tool(actor: Actor, *, agent_id: str, tool_id: str) -> None:
    agent = _get_changeable_agent(actor, agent_id)
    link = agent.links.filter(tool_id=tool_id).first()
    if link is None:
        raise NotFound("Tool not found")
    _take_from_agent(actor, agent, [link])


@action
def set_assignments(actor: Actor, *, tool_id: str, agent_ids: Collection[str]) -> list[str]:
    """Replaces a tool's agents, among those that the actor can see."""
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    tool = get_tool(actor, tool_id, shared=True)
    linked = dict(list_links(actor).filter(tool=tool).values_list("agent_id", "id"))
    wanted = dict.fromkeys(agent_ids)
    new = [agent_id for agent_id in wanted if agent_id not in linked]
    agents = list_agents(actor).in_bulk(new)
    for agent_id in new:
        if (agent := agents.get(agent_id)) is None:
            raise NotFound("Agent not found")
        require_tools(agent)
        if not may_have(agent, tool.customer_id):
            problem = f"{agent.name} belongs to another customer than this tool"
            raise Invalid.about("agentIds", problem)
    dropped = [link_id for agent_id, link_id in linked.items() if agent_id not in wanted]
    warnings = add_links(actor, [(tool, agents[agent_id]) for agent_id in new])
    links = list(tool.links.filter(id__in=dropped).select_related("agent"))
    _remove_links(actor, links)
    # The agents that were named keep the tool, whoever linked them.
    pass_on_links(links)
    if not actor.customer_id:
        _take_from_customers(actor, tool, {link.agent.customer_id for link in links})
    return warnings


@action
def set_links(actor: Actor, *, agent_id: str, tool_ids: Collection[str]) -> list[str]:
    """Replaces an agent's shared tools. Keeping those that it has needs no feature."""
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    linked = {link.tool_id: link for link in agent.links.select_related("tool")}
    wanted = dict.fromkeys(tool_ids)
    if wanted.keys() == linked.keys():
        return []
    require_tools(agent)
    tools = _get_linkable(actor, agent, [tool_id for tool_id in wanted if tool_id not in linked])
    _take_from_agent(actor, agent, [link for key, link in linked.items() if key not in wanted])
    return add_links(actor, [(tool, agent) for tool in tools])


def add_links(actor: Actor, pairs: Sequence[tuple[Tool, Agent]]) -> list[str]:
    """Checks no permission: call it inside an action that has."""
    links = insert_links(actor, pairs)
    agents = dict.fromkeys(agent for _, agent in pairs)
    counts = check_room(*agents)
    _record(actor, "tool.linked", links)
    with_slots = [agent for tool, agent in pairs if tool.spec.connection_slot]
    prefetch_related_objects(with_slots, "bindings__connection")
    warnings = [warning for tool, agent in pairs for warning in link_warnings(tool, agent)]
    warnings += [warning for tool, agent in pairs for warning in slot_warnings(tool, agent)]
    # The exact count takes a query, so only for an agent that may have too many with its transfer.
    crowded = [agent for agent in agents if toolset_warnings(counts[agent.id] + 1)]
    return warnings + [warning for agent in crowded for warning in agent_warnings(agent)]


def insert_links(actor: Actor, pairs: Iterable[tuple[Tool, Agent]]) -> list[Link]:
    """Only inserts. The caller checks access and room, and writes the audit rows."""
    return Link.unscoped.bulk_create(
        Link(
            id=new_id("lnk"),
            tool=tool,
            agent=agent,
            is_self_service=bool(actor.customer_id) and tool.customer_id is None,
        )
        for tool, agent in pairs
    )


def pass_on_links(removed: Sequence[Link]) -> None:
    """When an admin's last link for a customer goes, that customer's own links take its place."""
    for link in removed:
        if link.tool.customer_id is None and not link.is_self_service:
            others = link.tool.links.filter(agent__customer_id=link.agent.customer_id)
            if not others.filter(is_self_service=False).exists():
                others.update(is_self_service=False)


def close_tool(actor: Actor, tool: Tool) -> None:
    """Takes a tool that was open to all from the customers that no admin has given it to."""
    _withdraw(actor, tool, Version.unscoped.all())


def check_room(*agents: Agent) -> Counter[str]:
    """Checks the limit on an agent's tools.

    Call it after adding them, so that raising rolls back. Returns what `count_tools` does.
    """
    counts = count_tools([agent.id for agent in agents])
    for agent in agents:
        if counts[agent.id] > MAX_TOOLS_PER_AGENT:
            most = f"{MAX_TOOLS_PER_AGENT} tools, the most that an agent can"
            raise Invalid(f"{agent.name} has {most}")
    return counts


def count_tools(agent_ids: Collection[str]) -> Counter[str]:
    """Each agent's inline and linked tools, active or not."""
    counts: Counter[str] = Counter()
    for rows in (Tool.unscoped.filter(deleted_at=None), Link.unscoped.all()):
        owners = rows.filter(agent_id__in=agent_ids).values_list("agent_id")
        counts.update(dict(owners.annotate(Count("id"))))
    return counts


def _get_changeable_agent(actor: Actor, agent_id: str) -> Agent:
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    require_tools(agent)
    return agent


def _get_linkable(actor: Actor, agent: Agent, tool_ids: list[str]) -> list[Tool]:
    tools = list_shared_tools(actor).in_bulk(tool_ids)
    fitting = [tool for tool in tools.values() if may_have(agent, tool.customer_id)]
    if len(fitting) < len(tool_ids):
        raise NotFound(_NO_SUCH_TOOL)
    return [tools[tool_id] for tool_id in tool_ids]


def _take_from_agent(actor: Actor, agent: Agent, links: Sequence[Link]) -> None:
    _remove_links(actor, links)
    if actor.customer_id:
        pass_on_links(links)
        return
    for link in links:
        _take_from_customers(actor, link.tool, [agent.customer_id])


def _take_from_customers(actor: Actor, tool: Tool, customer_ids: Collection[str]) -> None:
    """Follows an admin's unlinking. A version that an admin published keeps the tool."""
    if customer_ids and tool.customer_id is None and not tool.is_open_to_all:
        versions = Version.unscoped.filter(agent__customer_id__in=customer_ids)
        _withdraw(actor, tool, versions.filter(is_published_by_member=True))


def _withdraw(actor: Actor, tool: Tool, versions: QuerySet[Version]) -> None:
    """Removes a tool from the agents and these versions of each customer with no admin's link."""
    keeping = tool.links.filter(is_self_service=False).values("agent__customer_id")
    lapsed = tool.links.exclude(agent__customer_id__in=keeping)
    _remove_links(actor, list(lapsed.select_related("agent")))
    holding = versions.filter(revisions__tool=tool).exclude(agent__customer_id__in=keeping)
    for version in holding.only("id"):
        version.withdrawn_tools.add(tool)


def _remove_links(actor: Actor, links: Sequence[Link]) -> None:
    _record(actor, "tool.unlinked", links)
    Link.unscoped.filter(id__in=[link.id for link in links]).delete()


def _record(actor: Actor, event: str, links: Sequence[Link]) -> None:
    entries = [
        describe_event(
            actor,
            event,
            link.tool.id,
            link.tool.name,
            link.agent.customer_id,
            {"agentId": link.agent.id, "agentName": link.agent.name},
        )
        for link in links
    ]
    record_all(actor, entries)
