"""The links between agents and shared tools, from either end."""

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.selectors import get_agent
from oktivo.accounts.access import Feature, Scope
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.core.errors import Invalid
from oktivo.web.api.base import ApiView, each, operation
from oktivo.web.api.tools import ToolName, reading, writing
from tools_app.actions.links import link_tool, set_assignments, unlink_tool
from tools_app.representation import ToolReply, present_tool
from tools_app.selectors import get_tool, list_links, require_tools, tools_of


class Assignments(ApiModel):
    agent_ids: tuple[Name, ...] = Field(max_length=10_000)


class AssignmentsReply(ReplyModel, Assignments):
    tool_id: str
    warnings: list[str]


class AllAssignmentsView(ApiView):
    @reading("List the agents of every shared tool", reply=dict[str, list[str]])
    def get(self, request: Request) -> Response:
        assignments: dict[str, list[str]] = {}
        for tool_id, agent_id in list_links(self.actor).values_list("tool_id", "agent_id"):
            assignments.setdefault(tool_id, []).append(agent_id)
        return self.reply(assignments)


class AssignmentsView(ApiView):
    @reading("List a shared tool's agents", reply=AssignmentsReply)
    def get(self, request: Request, tool_id: str) -> Response:
        return self._show(get_tool(self.actor, tool_id, shared=True).id, [])

    @writing("Replace a shared tool's agents", body=Assignments, reply=AssignmentsReply)
    def put(self, request: Request, tool_id: str) -> Response:
        get_tool(self.actor, tool_id, shared=True)
        agent_ids = Assignments.parse(self.fields).agent_ids
        return self._show(
            tool_id, set_assignments(self.actor, tool_id=tool_id, agent_ids=agent_ids)
        )

    def _show(self, tool_id: str, warnings: list[str]) -> Response:
        links = list_links(self.actor).filter(tool_id=tool_id)
        agent_ids = tuple(links.values_list("agent_id", flat=True))
        return self.reply(
            AssignmentsReply.model_construct(
                tool_id=tool_id, agent_ids=agent_ids, warnings=warnings
            )
        )


class LinkedToolsView(ApiView):
    @operation(
        "List an agent's active shared tools",
        Scope.AGENTS_READ,
        Feature.DYNAMIC_TOOLS,
        reply=ToolReply,
        is_paged=True,
    )
    def get(self, request: Request, agent_id: str) -> Response:
        agent = get_agent(self.actor, agent_id)
        require_tools(agent)
        return self.page(tools_of(agent).filter(agent=None, is_active=True), each(present_tool))

    @operation(
        "Link a shared tool",
        Scope.AGENTS_WRITE,
        Feature.DYNAMIC_TOOLS,
        body=ToolName,
        reply=ToolReply,
        status=201,
    )
    def post(self, request: Request, agent_id: str) -> Response:
        try:
            tool_id = ToolName.parse(self.fields).tool_id
        except Invalid:
            # A foreign agent is not found, whatever the body.
            get_agent(self.actor, agent_id)
            raise
        return self.reply(present_tool(*link_tool(self.actor, agent_id=agent_id, tool_id=tool_id)))


class LinkedToolView(ApiView):
    @operation("Unlink a shared tool", Scope.AGENTS_WRITE, Feature.DYNAMIC_TOOLS)
    def delete(self, request: Request, agent_id: str, tool_id: str) -> Response:
        unlink_tool(self.actor, agent_id=agent_id, tool_id=tool_id)
        return self.reply(None)
