"""A tool as the management API and the authoring MCP server give it back."""

from oktivo.core.jsonvalue import JsonObject
from tools_app.credentials import credential_of
from tools_app.models import Tool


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
        "warnings": tool.warnings,
    }
