"""Changing a tool safely: its revisions, undoing one, and checking an edit beforehand."""

from functools import partial

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.tools import OneToolView, reading, writing
from tools_app.actions.restore import restore_tool
from tools_app.edit_check import EditReport, check_edit
from tools_app.history import RevisionEntry, describe_revisions, list_revisions
from tools_app.representation import ToolReply, present_tool
from tools_app.validation import plan_tool


class RestoreBody(ApiModel):
    revision: int | None = Field(None, ge=1, description="Left out, undoes the last change")
    expected_revision: int | None = Field(None, description="409 if the tool has moved on from it")


class CheckBody(ApiModel):
    changes: JsonObject = Field(description="As a PATCH would take them")


class RevisionsView(OneToolView):
    @reading("List a tool's revisions, newest first", reply=RevisionEntry, is_paged=True)
    def get(self, request: Request, tool_id: str) -> Response:
        revisions = list_revisions(self.actor, self.find(tool_id, deleted_too=True).id)
        return self.page(revisions, partial(describe_revisions, self.actor), newest_first=True)


class RestoreView(OneToolView):
    @writing("Undo an edit or a delete", body=RestoreBody, reply=ToolReply)
    def post(self, request: Request, tool_id: str) -> Response:
        self.find(tool_id, deleted_too=True)
        sent = RestoreBody.parse(self.fields)
        tool, warnings = restore_tool(
            self.actor,
            tool_id=tool_id,
            revision=sent.revision,
            expected_revision=sent.expected_revision,
        )
        return self.reply(present_tool(tool, warnings))


class CheckView(OneToolView):
    @writing("Try an edit on past calls, sending nothing", body=CheckBody, reply=EditReport)
    def post(self, request: Request, tool_id: str) -> Response:
        tool = self.find(tool_id)
        self.actor.require(Scope.LOGS_READ)
        plan = plan_tool(self.actor, CheckBody.parse(self.fields).changes, tool)
        return self.reply(check_edit(self.actor, tool, plan))
