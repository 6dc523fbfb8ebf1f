"""Follows a tool's rename in agents' available tools, and in their rules' exceptions."""

from django.db.models import Q

from agents_app.actions import replace_tool_name
from agents_app.selectors import live_agents
from oktivo.accounts.access import Actor
from tools_app.models import Tool
from tools_app.selectors import tools_of


def follow_rename(actor: Actor, tool: Tool, new_name: str) -> None:
    """Call it before the tool takes its new name, inside an action that has checked permission."""
    holders = Q(id=tool.agent_id) | Q(id__in=tool.links.values("agent_id"))
    if last := tool.revisions.order_by("number").last():
        # A tool that is being restored gets these agents back.
        holders |= Q(id__in=last.unlinked_agent_ids)
    for agent in live_agents().filter(holders):
        if tool.name not in agent.spec.named_tools:
            continue
        namesake = tools_of(agent).filter(name=tool.name).exclude(id=tool.id).first()
        if namesake and namesake.is_active and tool.is_shared:
            # The name stood for the inline tool, which hid this one.
            continue
        replace_tool_name(actor, agent, tool.name, new_name, keeps_old=namesake is not None)
