from datetime import datetime

from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel, ReplyModel
from oktivo.web.api.base import ApiView, each, operation
from tools_app.actions.versions import publish_version
from tools_app.models import Version
from tools_app.versions import list_versions


class VersionReply(ReplyModel):
    version_id: str
    version: int
    is_live: bool
    tool_count: int
    actor: str
    created_at: datetime
    warnings: list[str]


def present_version(version: Version) -> VersionReply:
    return VersionReply.model_construct(
        version_id=version.id,
        version=version.number,
        is_live=version.number == version.agent.live_version,
        tool_count=version.tool_count,
        actor=version.actor_label,
        created_at=version.created_at,
        warnings=version.warnings,
    )


class VersionsView(ApiView):
    @operation(
        "List an agent's versions, newest first",
        Scope.AGENTS_READ,
        reply=VersionReply,
        is_paged=True,
    )
    def get(self, request: Request, agent_id: str) -> Response:
        versions = list_versions(self.actor, agent_id)
        return self.page(versions, each(present_version), newest_first=True)

    @operation("Publish a version", Scope.AGENTS_WRITE, reply=VersionReply, status=201)
    def post(self, request: Request, agent_id: str) -> Response:
        ApiModel.parse(self.fields)
        return self.reply(present_version(publish_version(self.actor, agent_id=agent_id)))
