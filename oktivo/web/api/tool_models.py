"""A tool as the API takes it and gives it back."""

from pydantic import Field

from oktivo.core.auth import NO_AUTH, Auth
from oktivo.core.spec import ToolSpec
from tools_app.runtime import Trial
from tools_app.validation import Placement


class ToolBody(Placement, ToolSpec):
    auth: Auth = NO_AUTH


class VerifyBody(Trial, ToolBody):
    tool_id: str | None = Field(None, description="Try the fields as changes to this saved tool")
