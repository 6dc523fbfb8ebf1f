"""Shared tools (`/shared-tools`) and inline tools (`/dynamic-tools`)."""

from collections.abc import Sequence
from functools import partial

from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.selectors import get_agent
from oktivo.accounts.access import Feature, Scope
from oktivo.core.api_model import ApiModel, Line, Name, ReplyModel, without
from oktivo.core.errors import Invalid
from oktivo.web.api.base import ApiView, each, operation
from oktivo.web.api.tool_models import ToolBody, VerifyBody
from tools_app.actions.share import share_tool
from tools_app.actions.tool_tests import run_tool_test, verify_tool
from tools_app.actions.tools import create_tool, delete_tool, update_tool
from tools_app.models import Tool
from tools_app.representation import ToolReply, present_saved_tool, present_tool
from tools_app.runtime import Trial, TrialReply
from tools_app.selectors import get_tool, list_shared_tools, list_tools, require_tools
from tools_app.validation import plan_tool

reading = partial(operation, scope=Scope.TOOLS_READ, feature=Feature.DYNAMIC_TOOLS)
writing = partial(operation, scope=Scope.TOOLS_WRITE, feature=Feature.DYNAMIC_TOOLS)

_TEST_FIELDS = frozenset({"arguments", "agentId", "user", "variables", "saved"})


class SharedQuery(ApiModel):
    include_inactive: bool = False


class InlineQuery(ApiModel):
    agent_id: Line = ""


class ToolGroup(ReplyModel):
    base_url: str
    tools: list[ToolReply]


class ToolName(ApiModel):
    tool_id: Name


class SharedToolsView(ApiView):
    @reading("List shared tools", query=SharedQuery, reply=ToolReply, is_paged=True)
    def get(self, request: Request) -> Response:
        tools = list_shared_tools(self.actor)
        if not self.query(SharedQuery).include_inactive:
            tools = tools.filter(is_active=True)
        return self.page(tools, each(present_tool))

    @writing("Add a shared tool", body=ToolBody, reply=ToolReply, status=201)
    def post(self, request: Request) -> Response:
        if self.fields.get("agentId") is not None:
            problem = "A shared tool has no agent: link it, or post it to /dynamic-tools"
            raise Invalid.about("agentId", problem)
        return self.reply(present_tool(create_tool(self.actor, fields=self.fields)))


class InlineToolsView(ApiView):
    @reading("List inline tools by base URL", query=InlineQuery, reply=ToolGroup, is_paged=True)
    def get(self, request: Request) -> Response:
        wanted, tools = self.query(InlineQuery), list_tools(self.actor).exclude(agent=None)
        if wanted.agent_id:
            require_tools(get_agent(self.actor, wanted.agent_id))
            tools = tools.filter(agent_id=wanted.agent_id)
        return self.page(tools, _group_by_base_url)

    @writing("Add a tool to one agent", body=ToolBody, reply=ToolReply, status=201)
    def post(self, request: Request) -> Response:
        if not self.fields.get("agentId"):
            raise Invalid.missing("agentId")
        return self.reply(present_saved_tool(create_tool(self.actor, fields=self.fields)))


class OneToolView(ApiView):
    """Served under both prefixes. Each finds only its own kind of tool."""

    is_shared = True

    def find(self, tool_id: str, *, deleted_too: bool = False) -> Tool:
        return get_tool(self.actor, tool_id, shared=self.is_shared, deleted_too=deleted_too)


class ToolView(OneToolView):
    @reading("Get a tool", reply=ToolReply)
    def get(self, request: Request, tool_id: str) -> Response:
        return self.reply(present_tool(self.find(tool_id)))

    @writing("Update a tool", body=ToolBody, is_partial=True, reply=ToolReply)
    def put(self, request: Request, tool_id: str) -> Response:
        # A deleted tool may still run in published versions, so an update can switch it off.
        self.find(tool_id, deleted_too=True)
        tool = update_tool(self.actor, tool_id=tool_id, changes=self.fields)
        return self.reply(present_saved_tool(tool))

    patch = put

    @writing("Delete a tool, and detach it everywhere")
    def delete(self, request: Request, tool_id: str) -> Response:
        delete_tool(self.actor, tool_id=self.find(tool_id).id)
        return self.reply(None)


class ShareView(ApiView):
    @writing("Make an inline tool a shared one", reply=ToolReply, status=201)
    def post(self, request: Request, tool_id: str) -> Response:
        return self.reply(present_saved_tool(*share_tool(self.actor, tool_id=tool_id)))


class TestView(OneToolView):
    @writing("Really send a tool's request", body=Trial, reply=TrialReply, is_wrapped=False)
    def post(self, request: Request, tool_id: str) -> Response:
        tool = self.find(tool_id)
        result = run_tool_test(self.actor, tool=tool, test_input=Trial.parse(self.fields))
        return self.reply(result)


class VerifyView(ApiView):
    @writing("Test an unsaved tool", body=VerifyBody, reply=TrialReply, is_wrapped=False)
    def post(self, request: Request) -> Response:
        sent, stored = self.fields, None
        test_input = Trial.parse({name: sent[name] for name in _TEST_FIELDS & sent.keys()})
        fields = without(sent, _TEST_FIELDS)
        if sent.get("toolId") is not None:
            stored = get_tool(self.actor, ToolName.parse({"toolId": sent["toolId"]}).tool_id)
        else:
            unnamed = {"toolName": "unsaved_tool", "toolDescription": "A test"}
            fields = {**unnamed, **fields, "agentId": test_input.agent_id}
        plan = plan_tool(self.actor, fields, stored)
        tool_id = stored.id if stored else ""
        result = verify_tool(self.actor, plan=plan, test_input=test_input, tool_id=tool_id)
        return self.reply(result)


def _group_by_base_url(tools: Sequence[Tool]) -> list[ToolGroup]:
    groups: dict[str, list[ToolReply]] = {}
    for tool in tools:
        groups.setdefault(tool.spec.base_url, []).append(present_tool(tool))
    return [
        ToolGroup.model_construct(base_url=base_url, tools=tools)
        for base_url, tools in groups.items()
    ]
