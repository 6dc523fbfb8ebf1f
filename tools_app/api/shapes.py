"""A tool as the API takes it and gives it back."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agents_app.gateway.rest import CallReply
from oktivo.core.auth import NO_AUTH, Auth
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from tools_app.credentials import credential_of
from tools_app.models import Tool
from tools_app.planning import Placement
from tools_app.runtime.trial import Trial


class ToolBody(Placement, ToolSpec):
    auth: Auth = NO_AUTH


class VerifyBody(Trial, ToolBody):
    tool_id: str | None = Field(None, description="Try the fields as changes to this saved tool")


class ToolReply(Placement, ToolSpec):
    tool_id: str
    auth: JsonObject = Field(description="Without its secrets")
    org_uid: str
    user_id: str | None
    is_shared: bool
    url: str = Field(alias="fullUrl")
    signed_with: Literal["organization", "customer"] | None = Field(
        description="Whose secret signs a webhook or function tool"
    )
    verified_at: datetime | None
    created_at: datetime
    updated_at: datetime
    deleted_at: datetime | None
    warnings: list[str]


class TrialReply(CallReply):
    request: JsonObject | None
    response: JsonObject | None
    reason: str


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
