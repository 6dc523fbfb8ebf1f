"""A tool as the management API and the authoring MCP server give it back."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from oktivo.core.api_model import ReplyModel
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.core.stored import explain_unreadable, needed_fields
from tools_app.bindings import slot_warnings
from tools_app.credentials import credential_of
from tools_app.models import Tool
from tools_app.overrides import warn_of_stand_in
from tools_app.selectors import agent_warnings
from tools_app.validation import Placement


class ToolReply(ReplyModel, Placement, ToolSpec):
    tool_id: str
    auth: JsonObject = Field(description="Without its secrets, except on the internal route")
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


def present_tool(tool: Tool, more_warnings: Iterable[str] = ()) -> ToolReply:
    return ToolReply.model_construct(
        tool_id=tool.id,
        **tool.fields,
        **credential_of(tool),
        org_uid=tool.organization_id,
        user_id=tool.user_id,
        customer_uid=tool.customer_id,
        open_to_all=tool.is_open_to_all,
        signed_with=tool.signed_with,
        agent_id=tool.agent_id,
        is_shared=tool.is_shared,
        url=tool.spec.full_url,
        revision=tool.revision,
        verified_at=tool.verified_at,
        created_at=tool.created_at,
        updated_at=tool.updated_at,
        deleted_at=tool.deleted_at,
        warnings=list(filter(None, [warn_if_unreadable(tool), *tool.warnings, *more_warnings])),
    )


def present_saved_tool(tool: Tool, more_warnings: Iterable[str] = ()) -> ToolReply:
    """With the warnings that take queries, and so aren't given for each row of a list."""
    agent = tool.agent
    of_its_agent = [*agent_warnings(agent), *slot_warnings(tool, agent)] if agent else []
    return present_tool(tool, [warn_of_stand_in(tool), *of_its_agent, *more_warnings])


def warn_if_unreadable(tool: Tool) -> str:
    names = needed_fields(tool.fields)
    return explain_unreadable("This tool", names) if names else ""
