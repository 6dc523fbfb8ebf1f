"""One write per intention: claim it, send it, settle it. A repeat gets the first one's answer."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from logs_app.alerts import raise_alert
from oktivo.connections.encryption import digest
from oktivo.core.errors import Conflict
from oktivo.core.results import CallResult, mark_already_done
from oktivo.db.batch_writer import CommitInDoubt
from oktivo.db.bulk import new_row
from tools_app.models import Claim
from tools_app.runtime.answers import HELD, describe_hold, present_ending, seal_call, settled
from tools_app.runtime.claims import (
    ClaimRequest,
    ClaimResult,
    judge_bids,
    load_claim,
    withdraw_verdicts,
)
from tools_app.runtime.closing import close_call
from tools_app.runtime.executing import execute
from tools_app.runtime.intents import digest_arguments, intent_of, next_intent_of
from tools_app.runtime.late import listen_for_late_answer
from tools_app.runtime.limiting import Limit, limit_key_of, over_limit
from tools_app.runtime.log_entry import build_log, build_running_log, ends_at
from tools_app.runtime.process import Runtime, Write
from tools_app.runtime.run import Run

_HOLD_LIFETIME = timedelta(minutes=15)
# After an outage, a process takes up to a second to record what it couldn't meanwhile.
_CATCHING_UP_SECONDS = 1.5


async def run_once(run: Run, limit: Limit | None) -> CallResult:
    """For a prepared write, or a call that needs confirmation."""
    spec, claim = run.tool.spec, _draft_claim(run)
    claim.intent = intent_of(run, claim.arguments_key, run.values)
    claim.intent_by_id = intent_of(run, claim.arguments_key, run.values, by_id=True)
    claim.sealed_call, claim.is_counted = seal_call(run), limit is not None
    if spec.requires_confirmation:
        claim.state, claim.ends_at = "held", run.created_at + _HOLD_LIFETIME
    log = build_log(run, HELD) if spec.requires_confirmation else build_running_log(run)
    bid = ClaimRequest(
        claim,
        log,
        limit,
        joins=spec.repeat_window_ms > 0,
        is_idempotent=spec.effect == "idempotent_write",
        fingerprint=run.tool.fingerprint,
        shares_id=run.call.shares_id,
    )
    # Commit the claim first: if we crash mid-call, a retry must not book the table twice.
    verdict = await _place(run, bid)
    if verdict.kind in ("resend", "repeat"):
        return await _answer_repeat(run, verdict)
    if verdict.kind != "granted":
        ending = verdict.history.question() if verdict.history else run.fail(over_limit(run))
        await close_call(run, ending)
        return run.answer(ending)
    if not spec.requires_confirmation:
        return await send_claimed(run, verdict.claim)
    if not run.call.can_confirm:
        await run.runtime.query(raise_alert, "held", log)
    return run.answer(HELD, confirmation=describe_hold(claim))


async def answer_resend(run: Run) -> CallResult | None:
    """For a call that can't run now, but may be the resend of a write that already has."""
    verdict = await _place(run, ClaimRequest(_draft_claim(run), None, shares_id=run.call.shares_id))
    return None if verdict.kind == "unseen" else await _answer_repeat(run, verdict)


async def send_claimed(run: Run, claim: Claim) -> CallResult:
    """For a call whose claim has been committed as running."""
    run.has_row, run.inherited_key = True, claim.inherited_key
    # A call that is sent again was counted the first time.
    run.counted_under = "" if run.may_have_landed else limit_key_of(claim)
    ending = await execute(run)
    claim = settled(claim, ending, run, is_told=run.tells_model)
    claim.next_intent = next_intent_of(run)
    await close_call(run, ending, claim=claim)
    result = run.answer(ending)
    listen_for_late_answer(run)
    return result


async def wait_until_settled(runtime: Runtime, claim: Claim, deadline: float) -> Claim | None:
    """Polls, because the write may be running in another process. None if it was withdrawn."""
    pause, patient_until = 0.01, time.monotonic() + _CATCHING_UP_SECONDS
    while claim.state == "running" and time.monotonic() < deadline:
        if claim.state_at(datetime.now(UTC)) != "running" and time.monotonic() > patient_until:
            break
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        pause = min(pause * 1.5, 0.1)
        if (latest := await runtime.query(load_claim, claim.id)) is None:
            return None
        claim = latest
    return claim


async def _place(run: Run, bid: ClaimRequest) -> ClaimResult:
    """The verdict, once the write that answers for this call, if any does, has ended."""
    runtime, lock = run.runtime, run.conversation_key or bid.claim.call_key
    while True:
        try:
            verdict: ClaimResult = await runtime.writer.submit(
                judge_bids, bid, lock=lock, durable=True
            )
        except CommitInDoubt as doubt:
            runtime.spawn(runtime.record(Write(withdraw_verdicts, doubt.answer, lock)))
            raise
        if verdict.kind == "mismatch":
            problem = "This id was already used with another tool or arguments"
            raise Conflict.about("callId", problem)
        if verdict.kind not in ("resend", "repeat"):
            return verdict
        if first := await wait_until_settled(runtime, verdict.claim, run.deadline):
            return replace(verdict, claim=first)


async def _answer_repeat(run: Run, verdict: ClaimResult) -> CallResult:
    claim = verdict.claim
    ending, saved = present_ending(claim)
    # A resend is the same call over again. A repeat is the model asking anew, so it is told.
    if verdict.kind == "repeat" and ending.outcome == "succeeded":
        ending, run.to_save = replace(ending, result=mark_already_done(ending.result)), saved
    run.request = None
    await close_call(run, ending, first=claim)
    confirmation = describe_hold(claim) if ending.outcome == "held" else None
    return run.answer(ending, repeated=True, confirmation=confirmation)


def _draft_claim(run: Run) -> Claim:
    toolbox, tool, call = run.toolbox, run.tool, run.call
    user_id = run.user.get("id")
    return new_row(
        Claim,
        id=run.log_id,
        created_at=run.created_at,
        organization_id=toolbox.organization_id,
        customer_id=toolbox.customer_id,
        agent_id=toolbox.agent_id,
        tool_name=tool.spec.tool_name[:64],
        call_key=digest(toolbox.agent_id, call.conversation_id, user_id, run.call_id),
        arguments_key="" if tool.is_absent and not call.shares_id else digest_arguments(run),
        user_key=digest(user_id) if user_id else "",
        conversation_key=run.conversation_key or None,
        state="running",
        origin_key=tool.origin_key,
        request_id=call.request_id or run.log_id,
        window_ms=tool.spec.repeat_window_ms if tool.runs_once else 0,
        started_at=run.created_at,
        ends_at=ends_at(run),
        told_after_ms=None,
        questioned_at=None,
        inherited_key="",
        is_counted=False,
        intent=None,
        next_intent=None,
        intent_by_id=None,
        repeat_of=None,
        sealed_call="",
        sealed_answer="",
    )
