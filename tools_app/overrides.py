"""An inline tool hides a linked one of its name, which runs as soon as the inline one doesn't."""

from collections.abc import Sequence

from agents_app.models import Agent
from tools_app.models import Link, Tool
from tools_app.versions import resolve_agent


def find_stand_ins(tools: Sequence[Tool]) -> dict[str, Tool]:
    """By inline tool's id, the shared tool that runs whenever that one is off or deleted."""
    inline = {(tool.agent_id, tool.name): tool.id for tool in tools if not tool.is_shared}
    if not inline:
        return {}
    links = Link.unscoped.filter(
        agent_id__in={agent_id for agent_id, _ in inline},
        tool__name__in={name for _, name in inline},
        tool__is_active=True,
    ).select_related("tool", "agent")
    shared = {
        (link.agent_id, link.tool.name): link.tool
        for link in links.filter(agent__live_version=None)
        if link.agent.spec.offers(link.tool.name)
    }
    # A pinned agent runs what its version holds, whatever is linked now.
    switched_off = {tool.agent_id for tool in tools if not (tool.is_shared or tool.is_active)}
    for agent in Agent.unscoped.filter(id__in=switched_off).exclude(live_version=None):
        pinned = resolve_agent(agent)
        offered = [tool for tool in pinned.tools if pinned.agent.offers(tool.name)]
        shared |= {(agent.id, tool.name): tool for tool in offered if tool.is_shared}
    return {tool_id: shared[key] for key, tool_id in inline.items() if key in shared}


def warn_of_stand_in(tool: Tool) -> str:
    """Empty, unless the tool is switched off and its agent still has one of its name."""
    if tool.is_active or tool.is_shared or not find_stand_ins([tool]):
        return ""
    return f"The inline {tool.name} is switched off, but the shared {tool.name} runs in its place"
