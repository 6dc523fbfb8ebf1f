"""A tool as the management API and the authoring MCP server give it back."""

from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import explain_unreadable, needed_fields
from tools_app.credentials import credential_of
from tools_app.models import Tool
from tools_app.overrides import warn_of_stand_in


def present_tool(tool: Tool) -> JsonObject:
    return {
        "toolId": tool.id,
        **tool.fields,
        **credential_of(tool),
        "orgUID": tool.organization_id,
        "userId": tool.user_id,
        "customerUID": tool.customer_id,
        "openToAll": tool.is_open_to_all,
        "signedWith": tool.signed_with,
        "agentId": tool.agent_id,
        "isShared": tool.is_shared,
        "fullUrl": tool.spec.full_url,
        "revision": tool.revision,
        "verifiedAt": tool.verified_at,
        "createdAt": tool.created_at,
        "updatedAt": tool.updated_at,
        "deletedAt": tool.deleted_at,
        "warnings": list(filter(None, [warn_if_unreadable(tool), *tool.warnings])),
    }


def present_saved_tool(tool: Tool) -> JsonObject:
    """With a warning that takes queries, and so isn't given for each row of a list."""
    shown = present_tool(tool)
    if warning := warn_of_stand_in(tool):
        shown["warnings"].append(warning)
    return shown


def warn_if_unreadable(tool: Tool) -> str:
    names = needed_fields(tool.fields)
    return explain_unreadable("This tool", names) if names else ""
