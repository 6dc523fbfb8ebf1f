"""The migration of inline tools to shared ones. It only adds, so no agent's calls change.

Each batch is read and judged outside a transaction, then written in a short one of its own.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from pydantic import Field

from oktivo.accounts.access import Actor, system_actor
from oktivo.accounts.audit import action, record
from oktivo.connections.models import Connection
from oktivo.core.api_model import ApiModel
from oktivo.core.errors import Conflict, Refusal
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.core.stored import explain_unreadable, needed_fields
from oktivo.db.pacing import pause_after
from oktivo.jobs.actions import enqueue, report_progress
from oktivo.jobs.models import Job, JobState
from oktivo.jobs.selectors import latest_job
from tools_app.actions.links import count_tools
from tools_app.actions.revisions import next_revision, write_revisions
from tools_app.actions.share import copy_as_shared
from tools_app.actions.tools import NAME_TAKEN
from tools_app.models import Link, Tool
from tools_app.selectors import list_shared_names

MIGRATION_JOB = "tools.migrate"

# On SQLite, live calls wait to be logged for as long as a batch is being written.
_TOOLS_PER_BATCH = 8
_STATES = {JobState.SUCCEEDED.value: "completed", JobState.FAILED.value: "failed"}

logger = logging.getLogger(__name__)


class LeftGroup(ApiModel):
    org_uid: str
    tool_name: str
    tool_ids: list[str]
    reason: str


class MigrationStatus(ApiModel):
    state: Literal["idle", "running", "completed", "failed"] = "idle"
    dry_run: bool = False
    total: int = Field(default=0, description="Active inline tools")
    done: int = Field(default=0, description="Those of them that have been dealt with")
    created: int = Field(default=0, description="Shared tools")
    linked: int = 0
    skipped: int = Field(default=0, description="Groups")
    skipped_groups: list[LeftGroup] = Field(default=[], description="Given once the run has ended")
    errors: list[LeftGroup] = Field(default=[], description="Given once the run has ended")
    failure: str = Field(default="", description="Why the run as a whole failed")
    started_at: datetime | None = None
    finished_at: datetime | None = None


def start_migration(*, dry_run: bool = False, by: str = "the internal API") -> MigrationStatus:
    """Covers all organizations, so the view must check who is asking. 409 while one runs."""
    try:
        return _describe(enqueue(MIGRATION_JOB, {"dryRun": dry_run, "by": by}, exclusive=True))
    except Conflict:
        raise Conflict("A migration is already running") from None


def migration_status() -> MigrationStatus:
    job = latest_job(MIGRATION_JOB)
    return _describe(job) if job else MigrationStatus()


def run_migration(job: Job) -> JsonObject:
    # A job that an earlier release queued doesn't say who started it.
    label = f"Migration run by {job.payload.get('by', 'an operator')}"[:254]
    organizations = _list_groups()
    total = sum(len(group.tool_ids) for groups in organizations.values() for group in groups)
    tally = _MigrationCounts(Counter(total=total))
    report_progress(job, dict(tally.counts))
    for organization_id, groups in organizations.items():
        actor = system_actor(organization_id, label)
        migration = _Migration(actor, job.payload["dryRun"], tally)
        for batch in _batch(groups):
            with pause_after():
                migration.migrate(batch)
            tally.counts["done"] += sum(len(group.tool_ids) for group in batch)
            report_progress(job, dict(tally.counts))
    return {**tally.counts, "skippedGroups": tally.skipped, "errors": tally.errors}


@dataclass(frozen=True, slots=True)
class _IdenticalTools:
    name: str
    tool_ids: list[str]


@dataclass(frozen=True, slots=True)
class _MigrationCounts:
    counts: Counter[str]
    skipped: list[JsonObject] = field(default_factory=list)
    errors: list[JsonObject] = field(default_factory=list)


# A shared tool that is yet to be saved, and the inline tools that it is made from.
_Share = tuple[Tool, list[Tool]]


class _Migration:
    """One organization's part of a run."""

    def __init__(self, actor: Actor, dry_run: bool, tally: _MigrationCounts) -> None:
        self._actor = actor
        self._dry_run, self._tally = dry_run, tally
        self._taken = set(list_shared_names(actor.organization_id))
        self._tool_counts: Counter[str] = Counter()

    def migrate(self, groups: list[_IdenticalTools]) -> None:
        try:
            self._migrate(groups)
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            if len(groups) > 1:
                # Nothing of the batch was kept, so find the bad group by taking them one by one.
                for group in groups:
                    self.migrate([group])
                return
            # Not the error's own text, which may quote a credential.
            reason = f"It couldn't be read or saved ({type(error).__name__})"
            reason = error.message if isinstance(error, Refusal) else reason
            logger.error("The migration left %s: %s", groups[0].tool_ids[0], reason)
            self._tally.errors.append(self._explain(groups[0], reason))

    def _migrate(self, groups: list[_IdenticalTools]) -> None:
        ids = [tool_id for group in groups for tool_id in group.tool_ids]
        tools = _active_inline_tools().select_related("connection").in_bulk(ids)
        unseen = {tool.agent_id or "" for tool in tools.values()} - self._tool_counts.keys()
        self._tool_counts.update(count_tools(unseen))
        shares: dict[str, _Share] = {}
        skipped = []
        added: Counter[str] = Counter()
        for group in groups:
            originals = [tools[tool_id] for tool_id in group.tool_ids if tool_id in tools]
            agent_ids = [tool.agent_id or "" for tool in originals]
            most = max((self._tool_counts[each] + added[each] for each in agent_ids), default=0)
            is_taken = group.name in self._taken or group.name in shares
            if reason := _find_obstacle(group, originals, is_taken, most):
                skipped.append(self._explain(group, reason))
            else:
                shares[group.name] = (copy_as_shared(originals), originals)
                added.update(agent_ids)
        if shares and not self._dry_run:
            _save_shares(self._actor, list(shares.values()))
        self._taken.update(shares)
        self._tool_counts.update(added)
        self._tally.counts.update(created=len(shares), linked=added.total(), skipped=len(skipped))
        self._tally.skipped.extend(skipped)

    def _explain(self, group: _IdenticalTools, reason: str) -> JsonObject:
        names = {"orgUID": self._actor.organization_id, "toolName": group.name}
        return {**names, "toolIds": group.tool_ids, "reason": reason}


def _describe(job: Job) -> MigrationStatus:
    times = {"startedAt": job.created_at, "finishedAt": job.finished_at}
    state = {"state": _STATES.get(job.state, "running"), "failure": job.error}
    found = job.result or job.progress or {}
    return MigrationStatus.model_validate(
        {"dryRun": job.payload["dryRun"], **found, **times, **state}
    )


def _active_inline_tools() -> QuerySet[Tool]:
    return Tool.unscoped.filter(agent__isnull=False, is_active=True, deleted_at=None)


def _list_groups() -> dict[str, list[_IdenticalTools]]:
    """Groups by organization. Among groups that want the same name, the largest comes first."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    # As text, so that a row that can't be read fails alone, in its turn.
    tools = _active_inline_tools().annotate(text=Cast("fields", TextField())).order_by("id")
    rows = tools.values_list("id", "organization_id", "name", "text")
    for tool_id, organization_id, name, text in rows.iterator():
        base_url = tool_id
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            base_url = json.loads(text)["baseUrl"].rstrip("/")
        groups.setdefault((organization_id, name, base_url), []).append(tool_id)
    organizations: dict[str, list[_IdenticalTools]] = {}
    for (organization_id, name, _), ids in sorted(groups.items(), key=lambda item: -len(item[1])):
        organizations.setdefault(organization_id, []).append(_IdenticalTools(name, ids))
    return organizations


def _batch(groups: Iterable[_IdenticalTools]) -> Iterator[list[_IdenticalTools]]:
    batch, size = [], 0
    for group in groups:
        batch.append(group)
        if (size := size + len(group.tool_ids)) >= _TOOLS_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _find_obstacle(
    group: _IdenticalTools, originals: list[Tool], is_taken: bool, most_tools: int
) -> str:
    if is_taken:
        return NAME_TAKEN
    if {tool.name for tool in originals} != {group.name}:
        return "Its tools were renamed, switched off or deleted during the run"
    if names := frozenset[str]().union(*(needed_fields(tool.fields) for tool in originals)):
        return explain_unreadable(group.name, names)
    if len(originals) > 1:
        first, *others = map(_definition, originals)
        if differing := {name for other in others for name in first if first[name] != other[name]}:
            return f"Their definitions differ in {', '.join(sorted(differing))}"
    credential, *credentials = (_credential(tool.connection) for tool in originals)
    if any(other != credential for other in credentials):
        return "Their credentials differ"
    # One with no endpoint is signed when it goes to a callback.
    traits = originals[0].spec.traits
    may_be_signed = traits.is_signed or traits.is_from_server or not traits.has_endpoint
    if may_be_signed and len({t.is_saved_by_member for t in originals}) > 1:
        return "Some are signed with a customer's secret, and some with the organization's"
    if most_tools >= MAX_TOOLS_PER_AGENT:
        return f"One of their agents has {MAX_TOOLS_PER_AGENT} tools, the most that an agent can"
    return ""


def _definition(tool: Tool) -> dict[str, str]:
    # The joined URL, in which a base URL's last slash counts only where it changes the request.
    fields = {**tool.fields, "baseUrl": "", "path": tool.spec.full_url, "parentToolId": None}
    return {name: json.dumps(value, sort_keys=True) for name, value in fields.items()}


def _credential(connection: Connection | None) -> object:
    return connection.open() if connection and connection.is_private else connection


@action
def _save_shares(actor: Actor, shares: Sequence[_Share]) -> None:
    read = {tool.id: tool.revision for _, originals in shares for tool in originals}
    if dict(Tool.unscoped.filter(id__in=read).values_list("id", "revision")) != read:
        raise Conflict("One of its tools was edited meanwhile: run the migration again")
    tools = [tool for tool, _ in shares]
    revisions = [next_revision(actor, tool, "created") for tool in tools]
    connections = (tool.connection for tool in tools)
    Connection.unscoped.bulk_create(each for each in connections if each and each.is_private)
    write_revisions(revisions)
    Link.unscoped.bulk_create(
        Link(id=new_id("lnk"), tool=tool, agent_id=original.agent_id or "")
        for tool, originals in shares
        for original in originals
    )
    for tool, originals in shares:
        record(
            actor,
            "tool.migrated",
            tool.id,
            tool.name,
            customer_id=tool.customer_id,
            is_cached=tool is tools[-1],
            agentIds=[original.agent_id for original in originals],
        )
