"""Taking a tool from an agent that has it twice: inline, and linked under the same name."""

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.core.errors import Conflict, Invalid
from tools_app.actions.links import unlink_tool
from tools_app.actions.tools import switch_tool
from tools_app.models import Tool
from tools_app.overrides import find_stand_ins


@action
def stop_with_stand_in(actor: Actor, *, tool_id: str) -> Tool:
    """The shared tool is only unlinked, so other agents keep it."""
    tool = switch_tool(actor, tool_id=tool_id, is_active=False)
    if not tool.agent:
        raise Invalid("This is a shared tool: switch it off, or unlink it")
    if shared := find_stand_ins([tool]).get(tool.id):
        if tool.agent.live_version:
            raise Conflict(f"The pinned version runs the shared {tool.name}. Pin one without it")
        unlink_tool(actor, agent_id=tool.agent.id, tool_id=shared.id)
    return tool
