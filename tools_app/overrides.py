"""An inline tool hides a linked one of its name, which runs as soon as the inline one doesn't."""

from collections.abc import Sequence

from tools_app.models import Link, Tool


def find_stand_ins(tools: Sequence[Tool]) -> dict[str, Tool]:
    """By inline tool's id, the shared tool that runs whenever that one is off or deleted."""
    inline = {(tool.agent_id, tool.name): tool.id for tool in tools if not tool.is_shared}
    links = Link.unscoped.filter(
        agent_id__in={agent_id for agent_id, _ in inline},
        tool__name__in={name for _, name in inline},
        tool__is_active=True,
    ).select_related("tool", "agent")
    return {
        inline[key]: link.tool
        for link in links
        if (key := (link.agent_id, link.tool.name)) in inline and link.agent.spec.offers(key[1])
    }


def warn_of_stand_in(tool: Tool) -> str:
    """Empty, unless the tool is switched off and its agent still has one of its name."""
    if tool.is_active or not find_stand_ins([tool]):
        return ""
    return f"The inline {tool.name} is switched off, but the shared {tool.name} runs in its place"
