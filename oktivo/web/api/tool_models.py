"""A tool as the API takes it and gives it back."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from oktivo.core.auth import NO_AUTH, Auth
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.web.gateway.rest import CallReply
from tools_app.runtime import Trial
from tools_app.validation import Placement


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
