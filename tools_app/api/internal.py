"""For an agent server that sends tool requests by itself."""

from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.selectors import live_agents
from oktivo.accounts.selectors import found
from oktivo.core.auth import NO_AUTH
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.shape import Shape
from oktivo.web.api import ApiView, operation
from tools_app.actions.reports import Report, log_report
from tools_app.api.shapes import present_tool
from tools_app.models import Tool
from tools_app.selectors import resolve_tools


class ReportReply(Shape):
    log_id: str


class AgentToolsView(ApiView):
    @operation(
        "List an agent's tools, with their secrets", caller="internal", reply=list[JsonObject]
    )
    def get(self, request: Request, agent_id: str) -> Response:
        agent = found(live_agents(), agent_id, "Agent")
        tools = [tool for tool in resolve_tools(agent) if agent.spec.offers(tool.name)]
        response = self.reply([_with_secrets(tool) for tool in tools])
        response["Cache-Control"] = "no-store"
        return response


class ReportsView(ApiView):
    @operation("Log a call", caller="internal", body=Report, reply=ReportReply, status=201)
    def post(self, request: Request) -> Response:
        return self.reply({"logId": log_report(Report.parse(self.fields)).id})


def _with_secrets(tool: Tool) -> JsonObject:
    auth = tool.connection.open().auth if tool.connection else NO_AUTH
    return {**present_tool(tool), "auth": auth.whole()}
