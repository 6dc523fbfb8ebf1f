"""Commits how a call ended: its log row, its claim and its saved values, all or none."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db import connection

from agents_app.conversations import StateChange, apply_changes, open_state, select_callers_states
from logs_app.callers import CallerKeys
from logs_app.entries import save_logs
from logs_app.models import CallLog
from oktivo.core.ids import first_id_at
from oktivo.core.results import PUT_OFF, CallResult, Ending
from oktivo.db.bulk import upsert
from oktivo.db.clock import database_now
from oktivo.db.fast_reads import Select, fetch, select_by_id
from tools_app.models import Claim, Erasure
from tools_app.runtime.claims import current_ending, start_window, update_repeats
from tools_app.runtime.erase import caller_mark
from tools_app.runtime.limits import refund
from tools_app.runtime.log_entry import build_log, describe_caller
from tools_app.runtime.process import Write
from tools_app.runtime.run import Run
from tools_app.runtime.stored_calls import describe_hold

_SETTLED_COLUMNS = (
    *("state", "next_intent", "ends_at"),
    *("told_after_ms", "sealed_call", "sealed_answer"),
)
_STATE = "state "


class Timeline:
    """Converts this process's times to the database's clock, since our own may be off."""

    @cached_property
    def _reading(self) -> tuple[float, datetime]:
        return time.monotonic(), database_now()

    @property
    def now(self) -> datetime:
        return self._reading[1]

    def place(self, run: Run) -> str:
        """The call's start, as a string that sorts among log ids."""
        monotonic, now = self._reading
        return first_id_at("log", now - timedelta(seconds=monotonic - run.started))


class _FinishedCall(NamedTuple):
    run: Run
    log: CallLog
    claim: Claim | None
    first: Claim | None
    saving: StateChange | None
    # The erasures that would concern it: see `mark_erased`.
    marks: tuple[str, ...]


async def finish_call(
    run: Run, ending: Ending, *, claim: Claim | None = None, first: Claim | None = None
) -> CallResult:
    """`claim` is the call's own claim, settled. `first` is the claim of the write it repeats."""
    leaves_saved = (first and not run.to_save) or ending.error in PUT_OFF
    log = await run.compute(build_log, run, ending, repeat_of=first.id if first else "")
    if not run.call.is_test:
        # Otherwise every reply of a batch stays in memory until the commit.
        run.delivery.content = None
    if run.resumed.kept_detail:
        log.detail |= run.resumed.kept_detail
    if first and ending.outcome == "pending":
        # Like the row of the call that it joined, it says what is true if that one never ends.
        cut_off, _ = current_ending(first)
        log.outcome, log.error = cut_off.outcome, cut_off.error or ""
        log.running_until = first.ends_at
    # A stored call may no longer know its caller, so one with no conversation goes by its own id.
    own = run.conversation_key or (run.log_id if run.resumed.kept_detail else "")
    locks: tuple[str, ...] = (own,) if own else ()
    marks = locks
    if log.user_key or log.number_key:
        caller_keys = CallerKeys(log.user_key, log.number_key).known
        owners = filter(None, (log.agent_id, log.customer_id, log.organization_id))
        marks = (*marks, *(caller_mark(owner, key) for owner in owners for key in caller_keys))
        locks = (*locks, *caller_keys)
    saving = None if leaves_saved else saving_for(run)
    finished = _FinishedCall(run, log, claim, first, saving, marks)
    await run.runtime.record(Write(_commit, finished, locks))
    confirmation = describe_hold(first) if first and ending.outcome == "held" else None
    return run.answer(ending, repeated=first is not None, confirmation=confirmation)


def saving_for(run: Run) -> StateChange | None:
    """Each run replaces or clears its `saveFields`, so a failed look-up leaves nothing stale."""
    names = run.tool.spec.save_fields
    if not names or not run.conversation_key:
        return None
    saved = {name: run.to_save.get(name) for name in names}
    return StateChange(
        run.conversation_key, saved=saved, log_id=run.log_id, user_id=run.user.get("id")
    )


async def clear_saved_values(run: Run) -> None:
    """While a look-up for the next patient is pending, no call may use the last patient's id."""
    if not (saving := saving_for(run)):
        return
    # Without a value that the tool itself uses, an identical call couldn't join this one.
    used = {p.path[0] for p in (*run.tool.placeholders, *run.tool.judged) if p.source == "saved"}
    cleared = replace(saving, saved=dict.fromkeys(saving.saved.keys() - used))
    await run.runtime.record(Write(_commit_clearings, (run, cleared), run.conversation_key))


def _commit_clearings(clearings: Sequence[tuple[Run, StateChange]]) -> None:
    """Skips a call that has ended or been erased meanwhile."""
    claims = Claim.unscoped.filter(id__in=[run.log_id for run, _ in clearings])
    running = set(claims.filter(state="running", sealed_call__gt="").values_list("id", flat=True))
    timeline = Timeline()
    apply_changes(
        [
            replace(each, place=timeline.place(run))
            for run, each in clearings
            if run.log_id in running
        ]
    )


def _commit(calls: Sequence[_FinishedCall]) -> None:
    first_kept = _read_marks_and_callers(calls)
    timeline, logs, savings = Timeline(), [], []
    for finished in calls:
        run, claim = finished.run, finished.claim
        if claim:
            claim.ends_at = timeline.now
        mark = max((first_kept.get(each, "") for each in finished.marks), default="")
        if not (mark and _was_erased(run, mark, timeline)):
            logs.append(finished.log)
            if finished.saving:
                savings.append(replace(finished.saving, place=timeline.place(run)))
        elif claim:
            claim.sealed_call = claim.sealed_answer = ""
    _save_claims([finished.claim for finished in calls if finished.claim])
    for finished in calls:
        run, log = finished.run, finished.log
        if run.prepared.request and not run.delivery.has_sent:
            refund(run.committed.limit_keys)
        if finished.first:
            _sync_repeat(log, finished.first)
        # Repeats wait for a running write. Only a resumed or slow one has rows to update.
        elif finished.claim and (
            run.resumed.kept_detail or time.monotonic() > run.deadline or run.answers_early
        ):
            update_repeats(finished.claim, log.outcome, log.error)
    save_logs(logs)
    apply_changes(savings)


def _save_claims(claims: Sequence[Claim]) -> None:
    # SQLite rewrites the indexes of each column that is set, changed or not, and intents have two.
    # It has one writer at a time, so what is read here still holds when the rows are written.
    if claims and connection.vendor == "sqlite":
        stored = fetch(select_by_id(Claim, "intent", [claim.id for claim in claims]))
        upsert(claims, _SETTLED_COLUMNS)
        upsert([claim for claim in claims if claim.intent != stored.get(claim.id)], ("intent",))
    else:
        upsert(claims, (*_SETTLED_COLUMNS, "intent"))


def _read_marks_and_callers(calls: Sequence[_FinishedCall]) -> dict[str, str]:
    """Returns the erasures' first kept ids, by mark, and fills in callers from conversations.

    It is one query, so that a call that doesn't read its conversation pays nothing for it.
    """
    if not (marks := {mark for finished in calls for mark in finished.marks}):
        return {}
    select = select_by_id(Erasure, "first_kept_id", marks)
    unread = [each for each in calls if each.run.conversation_key and each.run.stored is None]
    if unread:
        states = select_callers_states({each.run.conversation_key for each in unread}, _STATE)
        select = Select(
            f"{select.sql} UNION ALL {states.sql}", [*select.parameters, *states.parameters]
        )
    found = fetch(select)
    for finished in unread if found else ():
        if ciphertext := found.get(_STATE + finished.run.conversation_key):
            finished.run.stored = open_state(ciphertext)
            vars(finished.log).update(describe_caller(finished.run))
    return found


def _was_erased(run: Run, first_kept_id: str, timeline: Timeline) -> bool:
    """A call under way when its conversation or caller was erased must not bring them back."""
    if run.committed.has_log_row:
        return not CallLog.unscoped.filter(id=run.log_id).exists()
    return timeline.place(run) < first_kept_id


def _sync_repeat(log: CallLog, first: Claim) -> None:
    """Brings a repeat's log row up to date with its write, and starts the write's window."""
    if first.state in ("succeeded", "failed") and first.told_after_ms is None:
        start_window(first)
    elif log.outcome in ("held", "unknown") or log.running_until:
        # The write may have been settled since the repeat read it.
        latest = Claim.unscoped.select_for_update().filter(id=first.id).first()
        if latest and latest.state != first.state:
            ending, _ = current_ending(latest)
            log.outcome, log.error, log.running_until = ending.outcome, ending.error or "", None
