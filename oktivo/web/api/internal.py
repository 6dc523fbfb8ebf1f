"""For the operator, and for an agent server that sends tool requests by itself."""

from typing import Literal

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from agents_app.selectors import live_agents
from oktivo.accounts.selectors import found
from oktivo.core.agent import Transfer
from oktivo.core.api_model import ApiModel, ReplyModel
from oktivo.core.auth import NO_AUTH
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.web.api.base import ApiView, operation
from tools_app.actions.external_logs import CallReport, log_report
from tools_app.actions.inline_migration import MigrationStatus, migration_status, start_migration
from tools_app.handover import explain_withheld
from tools_app.models import Tool
from tools_app.representation import ToolReply, present_tool
from tools_app.runtime import CompiledTool, compile_tool, transfer_tool
from tools_app.versions import resolve_agent


class TransferReply(ReplyModel, ToolSpec):
    """The built-in tool that transfers a call."""

    tool_id: str
    auth: JsonObject
    is_shared: Literal[False]
    transfers: tuple[Transfer, ...]


class AgentTools(ReplyModel):
    success: Literal[True]
    data: list[ToolReply | TransferReply]
    warnings: list[str] = Field(description="Each tool that is left out, and why")


class ReportReply(ReplyModel):
    log_id: str


class MigrationBody(ApiModel):
    dry_run: bool = False


class AgentToolsView(ApiView):
    @operation(
        "List an agent's tools, with their secrets",
        caller="internal",
        reply=AgentTools,
        is_wrapped=False,
    )
    def get(self, request: Request, agent_id: str) -> Response:
        agent = found(live_agents(), agent_id, "Agent")
        resolved = resolve_agent(agent)
        tools: dict[str, ToolReply | TransferReply] = {}
        warnings = {}
        for tool in resolved.tools:
            if resolved.unreadable or tool.id in resolved.stranded:
                cause = "settings can't be read" if resolved.unreadable else "connection is gone"
                warnings[tool.name] = f"{tool.name} is left out, since its version's {cause}"
            elif fault := (compiled := compile_tool(tool, agent)).fault:
                warnings[tool.name] = f"{tool.name} is left out. {fault[1]}"
            elif warning := explain_withheld(compiled, resolved.agent):
                warnings[tool.name] = warning
            else:
                tools[tool.name] = _with_secrets(tool, compiled)
        built_in = transfer_tool(agent, resolved.agent)
        if built_in and built_in.spec.tool_name not in warnings:
            transfer = TransferReply.model_construct(
                tool_id=built_in.id,
                **built_in.spec.to_json(),
                auth=NO_AUTH.whole(),
                is_shared=False,
                transfers=resolved.agent.transfers,
            )
            tools.setdefault(built_in.spec.tool_name, transfer)
        offers = resolved.agent.offers
        response = self.reply(
            AgentTools.model_construct(
                success=True,
                data=[tool for name, tool in tools.items() if offers(name)],
                warnings=[warning for name, warning in warnings.items() if offers(name)],
            )
        )
        response["Cache-Control"] = "no-store"
        return response


class ReportsView(ApiView):
    @operation("Log a call", caller="internal", body=CallReport, reply=ReportReply, status=201)
    def post(self, request: Request) -> Response:
        log = log_report(CallReport.parse(self.fields))
        return self.reply(ReportReply.model_construct(log_id=log.id))


class MigrationView(ApiView):
    @operation(
        "Start migrating inline tools to shared ones",
        caller="internal",
        body=MigrationBody,
        reply=MigrationStatus,
        status=202,
    )
    def post(self, request: Request) -> Response:
        return self.reply(start_migration(dry_run=MigrationBody.parse(self.fields).dry_run))


class MigrationStatusView(ApiView):
    @operation("Get the last migration's progress", caller="internal", reply=MigrationStatus)
    def get(self, request: Request) -> Response:
        return self.reply(migration_status())


def _with_secrets(tool: Tool, compiled: CompiledTool) -> ToolReply:
    auth, spec = compiled.credential.auth if compiled.credential else NO_AUTH, compiled.spec
    shown: JsonObject = {"auth": auth.whole()}
    if compiled.bound_id:
        shown.update(base_url=spec.base_url, url=spec.full_url, connection_id=compiled.bound_id)
    return present_tool(tool).model_copy(update=shown)
