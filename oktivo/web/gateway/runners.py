"""The routes by which runners report in, and by which they are listed and steered."""

from datetime import datetime

from pydantic import Field
from starlette.responses import Response

from agents_app.models import Runner
from agents_app.runners import RunnerReport, delete_runner, list_runners, report_in, send_command
from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.core.jsonvalue import Json
from oktivo.web.envelope import success
from oktivo.web.gateway.routes import CallRequest, CallRoute, json_response
from oktivo.web.operations import Operation


class RunnerName(ApiModel):
    name: Name


class Command(ApiModel):
    command: Name


class RunnerReply(ReplyModel):
    name: str
    display_name: str
    status: str = Field(description="running, paused, stopped, finished or offline")
    state: Json
    summary: str
    commands: list[str]
    poll_interval: float
    command: str | None
    reported_at: datetime


# The title is its name in the OpenAPI document, from which clients are generated.
class RunnerReportReply(RunnerReply, title="ReportReply"):
    memory: Json


async def show_runners(request: CallRequest) -> Response:
    def describe_all() -> list[RunnerReply]:
        return [
            _describe(runner) for runner in list_runners(request.actor, request.params["agent_id"])
        ]

    return json_response(success(await request.runtime.query(describe_all)))


async def take_report(request: CallRequest) -> Response:
    named = await _name_runner(request)
    runner, memory, command = await request.runtime.query(
        report_in, request.actor, report=RunnerReport.parse(request.fields), **named
    )
    fields = {**dict(_describe(runner)), "command": command or None}
    return json_response(success(RunnerReportReply.model_construct(**fields, memory=memory)))


async def command_runner(request: CallRequest) -> Response:
    named = await _name_runner(request)
    command = Command.parse(request.fields).command
    runner = await request.runtime.query(send_command, request.actor, command=command, **named)
    return json_response(success(_describe(runner)))


async def remove_runner(request: CallRequest) -> Response:
    await request.runtime.query(delete_runner, request.actor, **await _name_runner(request))
    return json_response(success(None))


async def _name_runner(request: CallRequest) -> dict[str, str]:
    agent_id = (await request.toolbox()).agent_id
    return {"agent_id": agent_id, "name": RunnerName.parse({"name": request.params["name"]}).name}


def _describe(runner: Runner) -> RunnerReply:
    report = runner.report
    return RunnerReply.model_construct(
        name=runner.name,
        display_name=runner.title,
        status=runner.status,
        state=report["state"],
        summary=report["summary"],
        commands=report["commands"] or [],
        poll_interval=report["pollInterval"],
        command=runner.command or None,
        reported_at=runner.reported_at,
    )


CALL_ROUTES = [
    CallRoute(
        "GET",
        "/agents/{agent_id}/runners",
        show_runners,
        Operation("List an agent's runners", Scope.INVOKE, reply=list[RunnerReply]),
    ),
    CallRoute(
        "PUT",
        "/agents/{agent_id}/runners/{name}",
        take_report,
        Operation(
            "Report in as a runner", Scope.INVOKE, body=RunnerReport, reply=RunnerReportReply
        ),
    ),
    CallRoute(
        "DELETE",
        "/agents/{agent_id}/runners/{name}",
        remove_runner,
        Operation("Delete a runner and its memory", Scope.INVOKE),
    ),
    CallRoute(
        "POST",
        "/agents/{agent_id}/runners/{name}/command",
        command_runner,
        Operation("Send a runner a command", Scope.INVOKE, body=Command, reply=RunnerReply),
    ),
]
