"""Runs a stored call when a person says so: approving a hold, or resending an unknown write."""

import asyncio
import time
from copy import copy
from datetime import UTC, datetime

from logs_app.entries import load_log
from logs_app.models import CallLog
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import record
from oktivo.core.errors import Conflict, NotFound
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import CallFailure, CallResult, Ending, failed, still_running
from oktivo.db.batch_writer import CommitInDoubt
from tools_app.models import Claim
from tools_app.runtime.capacity import waiters_of
from tools_app.runtime.claims import (
    DECLINED,
    EXPIRED,
    Swap,
    current_ending,
    load_claim,
    settled,
    start_window,
    swap_claims,
)
from tools_app.runtime.idempotency import send_claimed, wait_until_settled
from tools_app.runtime.invocation import start_run
from tools_app.runtime.log_entry import build_log, build_running_log, ends_at
from tools_app.runtime.prepare import prepare
from tools_app.runtime.process import Runtime, Write
from tools_app.runtime.read_backs import READ_BACK
from tools_app.runtime.run import Resumed, Run
from tools_app.runtime.stored_calls import encrypt_call, open_call, stored_now
from tools_app.runtime.toolbox import Toolbox

_LONGEST_WAIT_SECONDS = 31
_CHANGED = failed(
    CallFailure(
        "confirmation_expired",
        "The tool or its connection has changed since then, so nothing was done.",
    )
)
_CHANGED_SINCE_SENT = (
    "The tool or its connection has changed since this call, so the same request can't be sent "
    "again. Check the other system, then mark the call as done or not done"
)


async def decide(
    runtime: Runtime,
    actor: Actor,
    agent_id: str,
    confirmation_id: str,
    *,
    approve: bool,
    hands_back: bool = False,
    tells_model: bool = False,
) -> CallResult:
    """Runs exactly what was shown, once. A second decision gets what came of the first.

    `tells_model` is for a route that hands the result to the model, which starts the repeat window.
    """
    toolbox = await runtime.catalog.toolbox(actor, agent_id)
    claim = await _find(runtime, actor, confirmation_id.replace("cnf_", "log_"), "Confirmation")
    if claim.agent_id != agent_id or claim.confirmation_id != confirmation_id:
        raise NotFound("Confirmation not found")
    if claim.state != "held":
        with runtime.capacity.admit(waiters_of(toolbox), is_call=False):
            return await _report(runtime, toolbox, claim, tells_model=tells_model)
    run, is_unchanged = await _resume(runtime, actor, claim, tells_model=tells_model)
    run.call.hands_back = hands_back
    if claim.state_at(datetime.now(UTC)) == "expired":
        return await _close(run, claim, EXPIRED)
    if approve:
        runtime.capacity.check(run.owners)
    run.notes.append(f"{'Approved' if approve else 'Declined'} by {actor.label}")
    await _audit(runtime, actor, "call.approved" if approve else "call.declined", claim)
    if not approve:
        return await _close(run, claim, DECLINED)
    if not is_unchanged:
        return await _close(run, claim, _CHANGED)
    return await _run_stored(run, claim)


async def send_again(runtime: Runtime, actor: Actor, log_id: str) -> CallResult:
    """Sends an unknown write once more, under the same idempotency key."""
    claim = await _find(runtime, actor, log_id, "Call")
    if claim.state_at(datetime.now(UTC)) != "unknown" or not claim.sealed_call:
        raise Conflict("This call has been settled already")
    run, is_unchanged = await _resume(
        runtime, actor, claim, tells_model=False, now=stored_now(claim)
    )
    if not run.tool.runs_once:
        raise Conflict("The agent no longer has this tool as a write, so it can't be sent again")
    if not is_unchanged:
        raise Conflict(_CHANGED_SINCE_SENT)
    runtime.capacity.check(run.owners)
    run.delivery.may_have_landed = True
    run.notes.append(f"Sent again by {actor.label}")
    await _audit(runtime, actor, "call.sent_again", claim)
    return await _run_stored(run, claim)


async def _find(runtime: Runtime, actor: Actor, claim_id: str, noun: str) -> Claim:
    actor.require(Scope.INVOKE)
    claim = await runtime.query(load_claim, claim_id)
    is_visible = claim and actor.sees_agent(
        claim.organization_id, claim.customer_id, claim.agent_id
    )
    if claim is None or claim.repeat_of or claim.state == READ_BACK or not is_visible:
        raise NotFound(f"{noun} not found")
    return claim


async def _resume(
    runtime: Runtime, actor: Actor, claim: Claim, *, tells_model: bool, now: str = ""
) -> tuple[Run, bool]:
    """Rebuilds the stored call's run under its old log id. Also says if its tool is unchanged."""
    call, fingerprint = open_call(claim)
    toolbox = await runtime.catalog.toolbox(actor, claim.agent_id, call.version)
    if call.offered_by_request:
        toolbox = toolbox.unnarrowed()
    run = start_run(runtime, toolbox, call)
    run.log_id, run.created_at = claim.id, claim.created_at
    log = await runtime.query(load_log, claim.id)
    run.resumed = Resumed(_kept_detail(log) if log else None, now, tells_model)
    if log:
        run.delivery.attempts, run.notes = log.detail["attempts"], log.detail["notes"]
        run.traceparent = log.detail.get("traceparent", "")
    return run, not run.tool.is_absent and run.tool.fingerprint == fingerprint


def _kept_detail(log: CallLog) -> JsonObject:
    """Keeps the result that the model got, and the request and response of each earlier send."""
    detail = log.detail
    kept = {"result": detail["result"]}
    if log.outcome == "unknown":
        sent = {part: detail.get(part) for part in ("request", "response", "lateAnswer")}
        kept["earlierSends"] = [*detail.get("earlierSends", ()), sent]
    return kept


async def _run_stored(run: Run, claim: Claim) -> CallResult:
    place = run.runtime.capacity.take(run.owners)
    return await asyncio.shield(run.runtime.spawn(run.traced(_send_stored(run, claim)), place))


async def _send_stored(run: Run, claim: Claim) -> CallResult:
    try:
        await prepare(run)
    except CallFailure as failure:
        return await _close(run, claim, run.fail(failure))
    running = copy(claim)
    running.state, running.request_id = "running", claim.confirmation_id
    running.started_at, running.ends_at = datetime.now(UTC), ends_at(run)
    running.sealed_call = encrypt_call(run)
    row = await run.compute(build_running_log, run)
    row.detail |= run.resumed.kept_detail or {}
    if not await _start(run, Swap(claim, running, row)):
        return await _report(run.runtime, run.toolbox, claim, tells_model=run.resumed.tells_model)
    return await send_claimed(run, running)


async def _start(run: Run, swap: Swap) -> bool:
    """Marks the claim as running. Returns False if another decision got there first."""
    runtime, lock = run.runtime, run.conversation_key or swap.seen.call_key
    row_before = await runtime.query(load_log, run.log_id)
    try:
        return await runtime.writer.submit(swap_claims, swap, lock=lock, durable=True)
    except CommitInDoubt as doubt:
        if doubt.answer:
            back = Swap(swap.wanted, swap.seen, row_before or swap.row)
            runtime.spawn(runtime.record(Write(swap_claims, back, lock)))
        raise


async def _close(run: Run, claim: Claim, ending: Ending) -> CallResult:
    """Ends a stored call without sending it."""
    log = await run.runtime.query(load_log, claim.id) or build_log(run, ending)
    reason = {"reason": ending.detail} if run.tool.spec.log_bodies else {}
    log.outcome, log.error = ending.outcome, ending.error or ""
    log.detail |= {**reason, "notes": run.notes}
    swap = Swap(claim, settled(claim, ending), log)
    if await run.runtime.writer.submit(swap_claims, swap, lock=run.conversation_key):
        return run.answer(ending)
    return await _report(run.runtime, run.toolbox, claim, tells_model=run.resumed.tells_model)


async def _report(
    runtime: Runtime, toolbox: Toolbox, claim: Claim, *, tells_model: bool
) -> CallResult:
    """Waits for the result of a call that someone else has already decided."""
    started = time.monotonic()
    latest = await runtime.query(load_claim, claim.id)
    tool, deadline = toolbox.all_tools.get(claim.tool_name), started + _LONGEST_WAIT_SECONDS
    if tool and tool.spec.answer_after_ms is not None:
        deadline = started + tool.spec.answer_after_ms / 1000
    claim = await wait_until_settled(runtime, latest or claim, deadline) or claim
    if tells_model:
        await runtime.query(start_window, claim)
    log = await runtime.query(load_log, claim.id)
    waited_ms = round((time.monotonic() - started) * 1000)
    is_running = claim.state_at(datetime.now(UTC)) == "running"
    ending = still_running() if is_running else current_ending(claim)[0]
    return CallResult(ending, log.call_id if log else "", claim.id, waited_ms, repeated=True)


async def _audit(runtime: Runtime, actor: Actor, event: str, claim: Claim) -> None:
    await runtime.query(
        record,
        actor,
        event,
        claim.id,
        claim.tool_name,
        customer_id=claim.customer_id,
        is_cached=False,
    )
