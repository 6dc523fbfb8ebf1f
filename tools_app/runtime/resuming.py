"""A person's word on a stored call: approve or decline a hold, or send an unknown write again."""

import asyncio
import time
from copy import copy
from datetime import UTC, datetime

from logs_app.entries import load_log
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import record
from oktivo.core.errors import Conflict, NotFound
from oktivo.core.results import CallFailure, CallResult, Ending, failed
from tools_app.models import Claim
from tools_app.runtime.answers import DECLINED, EXPIRED, open_call, present_ending, settled
from tools_app.runtime.claims import load_claim, reload_claim, swap_claims
from tools_app.runtime.executing import execute
from tools_app.runtime.invoke import start_run
from tools_app.runtime.once import settle, wait_until_settled
from tools_app.runtime.preparing import prepare
from tools_app.runtime.recording import ends_at, write_up, write_up_running
from tools_app.runtime.run import Run
from tools_app.runtime.services import Runtime

_LONGEST_WAIT_SECONDS = 31
_CHANGED = failed(
    CallFailure("confirmation_expired", "The tool has changed since then, so nothing was done.")
)


async def decide(
    runtime: Runtime,
    actor: Actor,
    agent_id: str,
    confirmation_id: str,
    *,
    approve: bool,
    hands_back: bool = False,
) -> CallResult:
    """Runs exactly what was shown, once. A second decision gets what came of the first."""
    await runtime.catalog.toolbox(actor, agent_id)
    claim = await _find(runtime, actor, confirmation_id.replace("cnf_", "log_"), "Confirmation")
    if claim.agent_id != agent_id or claim.confirmation_id != confirmation_id:
        raise NotFound("Confirmation not found")
    if claim.state != "held":
        return await _report(runtime, claim)
    run, is_unchanged = await _resume(runtime, actor, claim)
    run.call.hands_back = hands_back
    if claim.state_at(datetime.now(UTC)) == "expired":
        return await _close(run, claim, EXPIRED)
    run.notes.append(f"{'Approved' if approve else 'Declined'} by {actor.label}")
    await _audit(runtime, actor, "call.approved" if approve else "call.declined", claim)
    if not approve:
        return await _close(run, claim, DECLINED)
    if not is_unchanged:
        return await _close(run, claim, _CHANGED)
    return await asyncio.shield(runtime.spawn(_run_stored(run, claim)))


async def send_again(runtime: Runtime, actor: Actor, log_id: str) -> CallResult:
    """Sends an unknown write once more, under the same idempotency key."""
    claim = await _find(runtime, actor, log_id, "Call")
    if claim.state_at(datetime.now(UTC)) != "unknown" or not claim.sealed_call:
        raise Conflict("This call has been settled already")
    run, _ = await _resume(runtime, actor, claim)
    if not run.tool.runs_once:
        raise Conflict("The agent no longer has this tool as a write, so it can't be sent again")
    run.may_have_landed = True
    run.notes.append(f"Sent again by {actor.label}")
    await _audit(runtime, actor, "call.sent_again", claim)
    return await asyncio.shield(runtime.spawn(_run_stored(run, claim)))


async def _find(runtime: Runtime, actor: Actor, claim_id: str, noun: str) -> Claim:
    actor.require(Scope.INVOKE)
    claim = await runtime.query(load_claim, claim_id)
    is_visible = claim and actor.sees_agent(
        claim.organization_id, claim.customer_id, claim.agent_id
    )
    if claim is None or claim.repeat_of or not is_visible:
        raise NotFound(f"{noun} not found")
    return claim


async def _resume(runtime: Runtime, actor: Actor, claim: Claim) -> tuple[Run, bool]:
    """The stored call on its old log row, and whether its tool is still the same."""
    call, fingerprint = open_call(claim)
    toolbox = await runtime.catalog.toolbox(actor, claim.agent_id, call.version)
    if call.offered_by_request:
        toolbox = toolbox.unnarrowed()
    run = start_run(runtime, toolbox, call)
    run.log_id, run.created_at = claim.id, claim.created_at
    if log := await runtime.query(load_log, claim.id):
        run.attempts, run.notes = log.detail["attempts"], log.detail["notes"]
    return run, not run.tool.is_absent and run.tool.fingerprint == fingerprint


async def _run_stored(run: Run, claim: Claim) -> CallResult:
    run.runtime.calls_in_flight += 1
    try:
        try:
            await prepare(run)
        except CallFailure as failure:
            return await _close(run, claim, run.fail(failure))
        running = copy(claim)
        running.state, running.request_id = "running", claim.confirmation_id
        running.started_at, running.ends_at = datetime.now(UTC), ends_at(run)
        swap = (claim, running, write_up_running(run))
        if not await run.runtime.writer.submit(swap_claims, swap, durable=True):
            return await _report(run.runtime, claim)
        return await settle(run, running, await execute(run))
    finally:
        run.runtime.calls_in_flight -= 1


async def _close(run: Run, claim: Claim, ending: Ending) -> CallResult:
    """Ends a stored call without sending it."""
    log = await run.runtime.query(load_log, claim.id) or write_up(run, ending)
    told = {"result": ending.result, "reason": ending.detail} if run.tool.spec.log_bodies else {}
    log.outcome, log.error = ending.outcome, ending.error or ""
    log.detail |= {**told, "notes": run.notes}
    if await run.runtime.writer.submit(swap_claims, (claim, settled(claim, ending), log)):
        return run.answer(ending)
    return await _report(run.runtime, claim)


async def _report(runtime: Runtime, claim: Claim) -> CallResult:
    """What came of a call that someone else has already moved on."""
    started = time.monotonic()
    claim = await runtime.query(reload_claim, claim)
    claim = await wait_until_settled(runtime, claim, started + _LONGEST_WAIT_SECONDS)
    log = await runtime.query(load_log, claim.id)
    waited_ms = round((time.monotonic() - started) * 1000)
    ending, _ = present_ending(claim)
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
