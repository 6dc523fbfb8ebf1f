"""Which agents have which shared tools. Each change gives back its warnings."""

from collections.abc import Collection

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.audit import action, record
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.ids import new_id
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from tools_app.models import Link, Tool
from tools_app.selectors import (
    get_tool,
    link_warnings,
    list_links,
    list_shared_tools,
    require_tools,
    tools_of,
)

_NO_SUCH_TOOL = "Shared tool not found or has been deleted"


@action
def link_tool(actor: Actor, *, agent_id: str, tool_id: str) -> list[str]:
    agent = _get_changeable_agent(actor, agent_id)
    tool = list_shared_tools(actor).filter(id=tool_id).first()
    if tool is None or tool.customer_id not in (None, agent.customer_id):
        raise NotFound(_NO_SUCH_TOOL)
    if agent.links.filter(tool=tool).exists():
        raise Conflict("Tool is already linked to this agent")
    return _link(actor, tool, agent)


@action
def unlink_tool(actor: Actor, *, agent_id: str, tool_id: str) -> None:
    link = _get_changeable_agent(actor, agent_id).links.filter(tool_id=tool_id).first()
    if link is None:
        raise NotFound("Tool not found")
    _unlink(actor, link)


@action
def set_assignments(actor: Actor, *, tool_id: str, agent_ids: Collection[str]) -> list[str]:
    """Replaces a tool's agents, among those that the actor can see."""
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    tool = get_tool(actor, tool_id, shared=True)
    links = list_links(actor).filter(tool=tool).select_related("tool", "agent")
    linked, wanted = {link.agent_id: link for link in links}, dict.fromkeys(agent_ids)
    warnings = []
    for agent in (get_agent(actor, agent_id) for agent_id in wanted if agent_id not in linked):
        require_tools(agent)
        if tool.customer_id not in (None, agent.customer_id):
            problem = f"{agent.name} belongs to another customer than this tool"
            raise Invalid.about("agentIds", problem)
        warnings += _link(actor, tool, agent)
    for agent_id, link in linked.items():
        if agent_id not in wanted:
            _unlink(actor, link)
    return warnings


def check_room(agent: Agent) -> None:
    """Called after adding a tool, so that going over the limit undoes it."""
    if tools_of(agent).count() > MAX_TOOLS_PER_AGENT:
        raise Invalid(f"{agent.name} has {MAX_TOOLS_PER_AGENT} tools, the most that an agent can")


def _get_changeable_agent(actor: Actor, agent_id: str) -> Agent:
    actor.require(Scope.AGENTS_WRITE)
    agent = get_agent(actor, agent_id)
    require_tools(agent)
    return agent


def _link(actor: Actor, tool: Tool, agent: Agent) -> list[str]:
    Link.unscoped.create(id=new_id("lnk"), tool=tool, agent=agent)
    check_room(agent)
    _record(actor, "tool.linked", tool, agent)
    return link_warnings(tool, agent)


def _unlink(actor: Actor, link: Link) -> None:
    _record(actor, "tool.unlinked", link.tool, link.agent)
    link.delete()


def _record(actor: Actor, event: str, tool: Tool, agent: Agent) -> None:
    record(
        actor,
        event,
        tool.id,
        tool.name,
        customer_id=agent.customer_id,
        agentId=agent.id,
        agentName=agent.name,
    )
