"""Runners report in, and are handed their memory and each command once."""

from typing import Literal

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from agents_app.models import Agent, Runner
from agents_app.models.runner import CONTROLS
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action, record
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.agent import ToolNames
from oktivo.core.api_model import ApiModel, Line
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json
from oktivo.core.truncation import cut_result, cut_text
from oktivo.db.pacing import purge

MAX_RUNNERS_PER_AGENT = 100

_LONGEST_SUMMARY = 2000


class RunnerReport(ApiModel):
    state: Json
    memory: Json = Field(default=None, description="Left out, the stored memory is kept")
    summary: str = ""
    status: Literal["running", "paused", "stopped", "finished"] = "running"
    display_name: Line = ""
    commands: ToolNames = None
    poll_interval: float = Field(default=0, ge=0, le=86_400)


def list_runners(actor: Actor, agent_id: str) -> QuerySet[Runner]:
    return get_agent(actor, agent_id).runners.defer("sealed_memory").order_by("name")


def get_runner(actor: Actor, agent_id: str, name: str) -> Runner:
    if runner := list_runners(actor, agent_id).filter(name=name).first():
        return runner
    raise NotFound("Runner not found")


@transaction.atomic
def report_in(
    actor: Actor, *, agent_id: str, name: str, report: RunnerReport
) -> tuple[Runner, Json, str]:
    """Returns the runner, its memory and its pending command. Heartbeats aren't audited."""
    actor.require(Scope.INVOKE)
    agent = get_agent(actor, agent_id)
    runner = agent.runners.select_for_update().filter(name=name).first() or _add(agent, name)
    shown = {
        "state": cut_result(report.state),
        "summary": cut_text(report.summary, _LONGEST_SUMMARY),
    }
    runner.sealed_report = encrypt(report.model_dump(exclude={"memory"}) | shown)
    if "memory" in report.model_fields_set:
        runner.sealed_memory = encrypt(report.memory)
    command, runner.command, runner.reported_at = runner.command, "", timezone.now()
    runner.save()
    return runner, decrypt(runner.sealed_memory) if runner.sealed_memory else None, command


@action
def send_command(actor: Actor, *, agent_id: str, name: str, command: str) -> Runner:
    """Replaces any pending command. `pause` also matches a runner's own `pause_game`."""
    actor.require(Scope.INVOKE)
    runner = get_runner(actor, agent_id, name)
    known = runner.report["commands"] or []
    if command in CONTROLS and command not in known:
        command = next((own for own in known if own.startswith(f"{command}_")), command)
    elif known and command not in known:
        raise Invalid.about("command", f"This runner takes {', '.join(known)}")
    runner.command = command
    runner.save(update_fields=["command"])
    _audit(actor, "runner.commanded", runner, command=command)
    return runner


@action
def delete_runner(actor: Actor, *, agent_id: str, name: str) -> None:
    actor.require(Scope.INVOKE)
    runner = get_runner(actor, agent_id, name)
    _audit(actor, "runner.deleted", runner)
    runner.delete()


def purge_runners() -> int:
    return purge(Runner.unscoped.exclude(agent__deleted_at=None))


def _add(agent: Agent, name: str) -> Runner:
    if agent.runners.count() >= MAX_RUNNERS_PER_AGENT:
        raise Conflict(f"An agent has {MAX_RUNNERS_PER_AGENT} runners at most: delete one first")
    return agent.runners.get_or_create(name=name, defaults={"id": new_id("run")})[0]


def _audit(actor: Actor, event: str, runner: Runner, **details: Json) -> None:
    customer_id = runner.agent.customer_id
    record(
        actor, event, runner.id, runner.name, customer_id=customer_id, is_cached=False, **details
    )
