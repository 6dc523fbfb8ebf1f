"""One write per intention: claim the write, send it, then settle its claim.

- A *resend* has the call id of an earlier call, and gets that call's answer.
- A *repeat* has a new call id but the same *intent*: a digest of the conversation, the tool, and
  the values that it sends. It gets the first answer, or the model is asked whether it meant it.
- A write that may have landed is *unknown*, and blocks its repeats until a person or a late
  answer settles it.
- A slow call, a read too, may be answered as *pending* and go on. Its claim keeps its result.

This module is one call's side of that. `claims` decides between calls, in the database.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from agents_app.conversations import apply_changes
from logs_app.entries import amend_log, load_log
from oktivo.connections.encryption import digest
from oktivo.core.arguments import read_arguments
from oktivo.core.errors import Conflict, NotFound
from oktivo.core.http import Reply
from oktivo.core.jsonvalue import Json, JsonObject, comparable
from oktivo.core.limits import MAX_HOLD_MINUTES
from oktivo.core.placeholders import Values, public_user
from oktivo.core.results import (
    CallFailure,
    CallResult,
    Ending,
    ask_to_read_back,
    failed,
    mark_already_done,
    still_running,
    unknown,
)
from oktivo.core.turns import begins_with_no
from oktivo.db.batch_writer import CommitInDoubt
from oktivo.db.bulk import new_row
from oktivo.outbound.sender import SendError
from tools_app.models import Claim
from tools_app.runtime.claims import (
    HELD,
    INTERRUPTED_READ,
    ClaimRequest,
    ClaimResult,
    current_ending,
    decide_claims,
    load_claim,
    settled,
    start_window,
    update_repeats,
    withdraw_claims,
)
from tools_app.runtime.finish import Timeline, clear_saved_values, finish_call, saving_for
from tools_app.runtime.limits import Limit, limit_keys_of, over_limit
from tools_app.runtime.log_entry import (
    build_log,
    build_running_log,
    ends_at,
    scrubber_for,
    shown_response,
)
from tools_app.runtime.process import Runtime, Write
from tools_app.runtime.read_backs import READ_BACK, ReadBack
from tools_app.runtime.run import Committed, Run
from tools_app.runtime.send import Attempt, execute, interpret, may_have_landed
from tools_app.runtime.stored_calls import describe_hold, encrypt_call

_HOLD_LIFETIME = timedelta(minutes=MAX_HOLD_MINUTES)
# After a database outage, a process needs up to a second to commit its backlog.
_CATCHING_UP_SECONDS = 1.5
# For all of an organization's waiting calls together.
_POLLS_PER_SECOND = 2000


async def claim_call(run: Run, limit: Limit | None, *, is_refused: bool) -> ClaimResult:
    """Asks for the right to send, or to hold, a call. A refused one can only be a repeat."""
    return await _submit(run, await run.compute(_request_claim, run, limit, is_refused))


def _request_claim(run: Run, limit: Limit | None, is_refused: bool) -> ClaimRequest:
    spec, claim = run.tool.spec, _draft_claim(run)
    claim.intent = intent_of(run, claim.arguments_key, run.prepared.values)
    claim.intent_by_id = intent_of(run, claim.arguments_key, run.prepared.values, by_id=True)
    claim.sealed_call, claim.is_counted = encrypt_call(run), bool(limit and limit.conversation_keys)
    if run.needs_approval:
        claim.state, claim.ends_at = "held", run.created_at + _HOLD_LIFETIME
    log = build_log(run, HELD) if run.needs_approval else build_running_log(run)
    if run.answers_early and not (run.needs_approval or run.tool.is_write):
        log.outcome, log.error = INTERRUPTED_READ.outcome, INTERRUPTED_READ.error or ""
    return ClaimRequest(
        claim,
        log,
        limit,
        joins=spec.repeat_window_ms > 0,
        is_idempotent=spec.effect == "idempotent_write" or not run.tool.runs_once,
        fingerprint=run.tool.fingerprint,
        shares_id=run.call.shares_id,
        alerts_staff=run.needs_approval and not run.call.can_confirm,
        turn=run.call.turn,
        read_back=_read_back_of(run, is_refused),
        is_refused=is_refused,
    )


def _read_back_of(run: Run, is_refused: bool) -> ReadBack | None:
    if not (run.tool.read_back and run.reads_back):
        return None
    if is_refused:
        # It won't be said, and its values may be the very ones that are missing.
        return ReadBack("", False)
    call, language = run.call, run.toolbox.agent.language
    may_run = not (call.follows_read_back or begins_with_no(call.caller_said, language))
    return ReadBack(digest(run.tool.read_back.facts(run.prepared.values)), may_run)


async def answer_ungranted(run: Run, result: ClaimResult) -> CallResult:
    """Answers a call that must not be sent: a resend, a repeat, a read-back, or one too many."""
    if result.kind in ("resend", "repeat"):
        return await _answer_repeat(run, result)
    question = result.history.question() if result.history else None
    if result.kind == "read_back":
        return await finish_call(run, ask_to_read_back(run.prepared.read_back, question))
    return await finish_call(run, question or run.fail(over_limit(run)))


def answer_held(run: Run, claim: Claim) -> CallResult:
    """Answers a call that now waits for approval. Its log row and alert came with its claim."""
    return run.answer(HELD, confirmation=describe_hold(claim))


async def answer_resend(run: Run) -> CallResult | None:
    """The first answer, if this call that can't run now is the resend of one that did."""
    claim = await run.compute(_draft_claim, run)
    result = await _submit(run, ClaimRequest(claim, None, shares_id=run.call.shares_id))
    return None if result.kind == "unseen" else await _answer_repeat(run, result)


async def send_claimed(run: Run, claim: Claim) -> CallResult:
    """Sends a call whose claim is committed as running, and settles the claim."""
    # A call that is sent again was counted the first time.
    limit_keys = () if run.delivery.may_have_landed else limit_keys_of(claim)
    run.committed = Committed(True, limit_keys, claim.inherited_key)
    if not run.answers_early:
        return await _settle(run, claim, await execute(run))
    runtime = run.runtime
    sending = runtime.spawn(execute(run))
    runtime.background.add(sending)
    sending.add_done_callback(runtime.background.discard)
    after_ms = run.tool.spec.answer_after_ms or 0
    patience = run.started + after_ms / 1000 - time.monotonic()
    await asyncio.wait([sending], timeout=patience if after_ms < run.tool.spec.timeout_ms else None)
    # Also where the platform waits, since its caller may hang up just the same.
    run.is_in_background = not sending.done()
    if sending.done() or not run.may_be_pending:
        return await _settle_when_sent(run, claim, sending)
    run.notes.append(f"Answered as pending after {run.elapsed_ms} ms, and went on")
    runtime.spawn(_settle_when_sent(run, claim, sending), runtime.capacity.take(run.owners))
    await clear_saved_values(run)
    return run.answer(_pending(run))


def _pending(run: Run) -> Ending:
    return still_running(can_join=bool(run.conversation_key and run.tool.spec.repeat_window_ms))


async def _settle_when_sent(run: Run, claim: Claim, sending: asyncio.Task[Ending]) -> CallResult:
    await asyncio.wait([sending])
    stopped = CallFailure("connection_failed", "Oktivo was stopped before the answer came")
    return await _settle(run, claim, run.fail(stopped) if sending.cancelled() else sending.result())


async def _settle(run: Run, claim: Claim, ending: Ending) -> CallResult:
    is_told = run.resumed.tells_model and not (run.is_in_background and run.may_be_pending)
    is_unheard_failure = run.is_in_background and ending.outcome == "failed"
    next_intent = claim.intent if is_unheard_failure else next_intent_of(run)
    claim = settled(claim, ending, run, is_told=is_told)
    claim.next_intent = next_intent
    result = await finish_call(run, ending, claim=claim)
    listen_for_late_answer(run, claim.started_at)
    return result


async def wait_until_settled(runtime: Runtime, claim: Claim, deadline: float) -> Claim | None:
    """Polls, because the write may be running in another process. None if it was withdrawn."""
    pause, patient_until = 0.01, time.monotonic() + _CATCHING_UP_SECONDS
    while claim.state == "running" and time.monotonic() < deadline:
        if claim.state_at(datetime.now(UTC)) != "running" and time.monotonic() > patient_until:
            break
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        shared = runtime.capacity.held_by(claim.organization_id) / _POLLS_PER_SECOND
        pause = min(pause * 1.5, max(0.1, shared))
        if await runtime.claim_states.read(claim.id) == "running":
            continue
        if (latest := await runtime.query(load_claim, claim.id)) is None:
            return None
        claim = latest
    return claim


async def wait_for_result(
    runtime: Runtime, agent_id: str, log_id: str, seconds: float, *, tells_model: bool = True
) -> CallResult:
    """It is pending if the call still runs after `seconds`. Checks no permission for the agent."""
    deadline = time.monotonic() + seconds
    claim = await runtime.query(_find_claim, agent_id, log_id)
    claim = claim and await wait_until_settled(runtime, claim, deadline)
    if claim is None or (log := await runtime.query(load_log, claim.id)) is None:
        raise NotFound("Call not found")
    state = claim.state_at(datetime.now(UTC))
    if tells_model and state in ("succeeded", "failed") and claim.told_after_ms is None:
        await runtime.query(start_window, claim)
    return CallResult(
        still_running() if state == "running" else current_ending(claim)[0],
        log.call_id,
        claim.id,
        log.duration_ms,
        len(log.detail["attempts"]),
        confirmation=describe_hold(claim) if state == "held" else None,
    )


def _find_claim(agent_id: str, log_id: str) -> Claim | None:
    """The call's own claim, or that of the call which it joined."""
    log = load_log(log_id)
    if log is None or log.agent_id != agent_id:
        return None
    claim = load_claim(log.detail.get("repeatOf", log_id))
    return claim if claim and claim.state != READ_BACK else None


async def _submit(run: Run, request: ClaimRequest) -> ClaimResult:
    """Submits the request. For a resend or a repeat, also waits for the earlier call to end."""
    runtime, lock = run.runtime, run.conversation_key or request.claim.call_key
    locks = (lock, request.limit.caller_key) if request.limit else lock
    while True:
        try:
            result: ClaimResult = await runtime.writer.submit(
                decide_claims, request, lock=locks, durable=True
            )
        except CommitInDoubt as doubt:
            runtime.spawn(runtime.record(Write(withdraw_claims, doubt.answer, lock)))
            raise
        if result.kind == "mismatch":
            problem = "This id was already used with another tool or arguments"
            raise Conflict.about("callId", problem)
        if result.kind not in ("resend", "repeat"):
            return result
        if first := await wait_until_settled(runtime, result.claim, run.answer_by):
            return result._replace(claim=first)


async def _answer_repeat(run: Run, result: ClaimResult) -> CallResult:
    claim = result.claim
    ending, saved = current_ending(claim)
    if run.answers_early and claim.state_at(datetime.now(UTC)) == "running":
        ending = _pending(run)
    # A resend gets the same answer. A repeat is the model asking again, so it hears "already done".
    if result.kind == "repeat" and ending.outcome == "succeeded":
        run.to_save = saved
        if run.tool.runs_once or not run.answers_early:
            ending = ending._replace(told=mark_already_done(ending.result))
    # The request was built but won't be sent, so the log must not show it.
    run.prepared.request = None
    answer = await finish_call(run, ending, first=claim)
    return replace(answer, log_id=claim.id) if ending.outcome == "pending" else answer


def _draft_claim(run: Run) -> Claim:
    toolbox, tool, call = run.toolbox, run.tool, run.call
    user_id = run.user.get("id")
    columns = {
        "id": run.log_id,
        "created_at": run.created_at,
        "organization_id": toolbox.organization_id,
        "customer_id": toolbox.customer_id,
        "agent_id": toolbox.agent_id,
        "tool_name": tool.spec.tool_name[:64],
        "tool_id": tool.id or "",
        "call_key": digest(toolbox.agent_id, call.conversation_id, user_id, run.call_id),
        "arguments_key": "" if tool.is_absent and not call.shares_id else digest_arguments(run),
        "user_key": digest(user_id) if user_id else "",
        "conversation_key": run.conversation_key or None,
        "state": "running",
        "origin_key": tool.origin_key,
        "request_id": call.request_id or run.log_id,
        "window_ms": tool.spec.repeat_window_ms if tool.runs_once else 0,
        "started_at": run.created_at,
        "ends_at": ends_at(run),
        "told_after_ms": None,
        "questioned_at": None,
        "questioned_turn": None,
        "inherited_key": "",
        "is_counted": False,
        "intent": None,
        "next_intent": None,
        "intent_by_id": None,
        "repeat_of": None,
        "sealed_call": "",
        "sealed_answer": "",
    }
    return new_row(Claim, columns)


def digest_arguments(run: Run) -> str:
    if run.prepared.arguments is not None:
        return digest(comparable(run.tool.checker.identify(run.prepared.arguments)))
    try:
        return digest(comparable(read_arguments(run.call.arguments)))
    except CallFailure:
        return digest(comparable(run.call.arguments))


def intent_of(run: Run, arguments_key: str, values: Values, *, by_id: bool = False) -> str | None:
    """A digest of what the write means. `by_id` gives one that survives a rename of the tool."""
    if not run.conversation_key or (by_id and not run.tool.id):
        return None
    tool = run.tool
    served: list[Json] = [
        placeholder.look_up(values)
        for placeholder in (tool.placeholders if tool.template else ())
        if placeholder.source in ("variable", "user", "saved") and not placeholder.is_secret
    ]
    served += [tool.spec.fixed_params, public_user(run.user) if tool.spec.traits.sends_user else {}]
    if run.answers_early and not tool.is_write:
        # A read's result also depends on the values that pick it out, and that allow it.
        served += [
            values[each.source].get(each.path[0])
            for each in tool.judged
            if each.source in ("variable", "user", "saved") and not each.is_secret
        ]
    name, occurrence = tool.id if by_id else tool.spec.tool_name, run.call.occurrence
    return digest(run.conversation_key, name, arguments_key, served, occurrence)


def next_intent_of(run: Run) -> str | None:
    """The intent that a repeat will have, after this call replaces a saved value that it uses.

    A write that moves a booking and saves its new id would otherwise never match its repeat.
    """
    names = run.tool.spec.save_fields
    if not (names and run.tool.runs_once and "saved" in run.tool.sources):
        return None
    saved = {**run.prepared.values["saved"], **{name: run.to_save.get(name) for name in names}}
    try:
        return intent_of(run, digest_arguments(run), {**run.prepared.values, "saved": saved})
    except CallFailure:
        # The value has been cleared, so the same call can't be sent either.
        return None


@dataclass(frozen=True, slots=True)
class _LateAnswer:
    run: Run
    ending: Ending
    shown: JsonObject
    # The `started_at` that its claim had. Sending the write again changes that.
    sent_at: datetime | None


def listen_for_late_answer(run: Run, sent_at: datetime | None = None) -> None:
    """A write's reply that comes after the deadline still settles it, and is added to its log."""
    if run.delivery.late_reply:
        place = run.runtime.capacity.take(run.owners, is_call=False)
        run.runtime.spawn(_listen(run, run.delivery.late_reply, sent_at), place)


async def _listen(run: Run, late_reply: asyncio.Task[Reply], sent_at: datetime | None) -> None:
    count = len(run.delivery.attempts)
    try:
        ending = Ending("succeeded", await interpret(run, await late_reply, Attempt(count, count)))
    except SendError:
        return
    except CallFailure as failure:
        # This attempt's failure says nothing of an earlier one that may have landed.
        is_in_doubt = run.delivery.was_in_doubt_before or (failure.status or 0) >= 500
        is_in_doubt |= may_have_landed(failure, run.elapsed_ms / 1000)
        ending = unknown(failure) if is_in_doubt else failed(failure)
    response = None
    if run.tool.spec.log_bodies:
        response = await run.compute(lambda: shown_response(run, scrubber_for(run)))
    shown = {
        "outcome": ending.outcome,
        "afterMs": run.elapsed_ms,
        **(response or {"status": run.delivery.status, "body": None}),
    }
    await _record_late_answer(_LateAnswer(run, ending, shown, sent_at))


async def _record_late_answer(answer: _LateAnswer) -> None:
    """Once more after each "Send again" that it meets, since that one's end writes over it."""
    run, sent_at = answer.run, answer.sent_at
    while True:
        await run.runtime.record(Write(_commit_late_answers, answer, run.conversation_key))
        claim = await run.runtime.query(load_claim, run.log_id)
        if claim is None or claim.started_at == sent_at:
            return
        sent_at = claim.started_at
        await wait_until_settled(run.runtime, claim, math.inf)


def _commit_late_answers(answers: Sequence[_LateAnswer]) -> None:
    timeline = Timeline()
    for answer in answers:
        run, ending = answer.run, answer.ending
        is_erased = load_log(run.log_id) is None
        claim = Claim.unscoped.select_for_update().filter(id=run.log_id).first()
        # A person may have settled it meanwhile, but the endpoint's own "done" outranks that.
        open_states = ("unknown", "failed") if ending.outcome == "succeeded" else ("unknown",)
        is_open = claim is None or claim.state_at(datetime.now(UTC)) in open_states
        # A refusal of this send says nothing of a later one, which may have landed.
        is_last_send = claim is None or claim.started_at == answer.sent_at
        is_conclusive = ending.outcome == "succeeded" or (
            ending.outcome == "failed" and is_last_send
        )
        columns: JsonObject = {}
        if is_open and is_conclusive:
            columns = {"outcome": ending.outcome, "error": ending.error or ""}
            if claim:
                # Restore the intent, which "Mark as not done" clears.
                claim.intent = intent_of(run, digest_arguments(run), run.prepared.values)
                claim = settled(claim, ending, run)
                claim.ends_at, claim.next_intent = timeline.now, next_intent_of(run)
                claim.sealed_answer = "" if is_erased else claim.sealed_answer
                claim.save()
                update_repeats(claim, ending.outcome, ending.error)
        if not is_erased and (saving := saving_for(run)):
            apply_changes([replace(saving, place=timeline.place(run))])
        amend_log(run.log_id, detail={"lateAnswer": answer.shown}, **columns)
