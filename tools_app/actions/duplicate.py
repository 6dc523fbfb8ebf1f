"""Duplicates a tool. No agent runs the copy until someone links or enables it."""

from itertools import count

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import require_readable
from tools_app.actions.tools import create_tool
from tools_app.models import Tool
from tools_app.selectors import can_change, get_tool


@action
def duplicate_tool(actor: Actor, *, tool_id: str) -> Tool:
    tool = get_tool(actor, tool_id)
    if tool.spec.traits.is_from_server:
        raise Invalid("An MCP tool comes from its server, and can't be duplicated")
    require_readable(tool.name, tool.fields)
    fields = {**tool.fields, "toolName": _free_name(tool), **copy_credential(actor, tool)}
    if tool.spec.display_name:
        fields["displayName"] = f"{tool.spec.display_name[:190]} (copy)"
    if tool.is_shared:
        return create_tool(actor, fields={**fields, "customerUID": tool.customer_id})
    return create_tool(actor, fields={**fields, "agentId": tool.agent_id, "isActive": False})


def _free_name(tool: Tool) -> str:
    stem = f"{tool.name[:54]}_copy"
    namesakes = Tool.unscoped.filter(
        organization_id=tool.organization_id,
        agent_id=tool.agent_id,
        name__startswith=stem,
        deleted_at=None,
    )
    taken = set(namesakes.values_list("name", flat=True))
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def copy_credential(actor: Actor, tool: Tool) -> JsonObject:
    """Copies a credential only if the actor could already use it in a request of their own."""
    connection = tool.connection
    if connection and connection.is_private and can_change(actor, tool):
        return {"auth": connection.open().auth.as_update()}
    if connection and not connection.is_private and actor.can_change(connection.customer_id):
        return {"connectionId": connection.id}
    return {}
