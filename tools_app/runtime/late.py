"""A write's answer that comes after its deadline: it settles the write, and joins its log row."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents_app.conversations import apply_changes
from logs_app.entries import amend_log, load_log
from oktivo.core.http import Reply
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import CallFailure, Ending, failed, unknown
from oktivo.outbound.sender import SendError
from tools_app.models import Claim
from tools_app.runtime.answers import settled
from tools_app.runtime.attempts import Attempt, interpret, may_have_landed
from tools_app.runtime.closing import Timeline, saving_for
from tools_app.runtime.intents import digest_arguments, intent_of, next_intent_of
from tools_app.runtime.log_entry import scrubber_for, shown_response
from tools_app.runtime.process import Write
from tools_app.runtime.run import Run
from tools_app.runtime.settling import update_repeats


@dataclass(frozen=True, slots=True)
class _LateAnswer:
    run: Run
    ending: Ending
    shown: JsonObject


def listen_for_late_answer(run: Run) -> None:
    if run.late_reply:
        run.runtime.spawn(_listen(run, run.late_reply))


async def _listen(run: Run, late_reply: asyncio.Task[Reply]) -> None:
    count = len(run.attempts)
    try:
        ending = Ending("succeeded", interpret(run, await late_reply, Attempt(count, count)))
    except SendError:
        return
    except CallFailure as failure:
        # This attempt's failure says nothing of an earlier one that may have landed.
        is_in_doubt = run.was_in_doubt_before or (failure.status or 0) >= 500
        is_in_doubt |= may_have_landed(failure, run.elapsed_ms / 1000)
        ending = unknown(failure) if is_in_doubt else failed(failure)
    response = shown_response(run, scrubber_for(run)) if run.tool.spec.log_bodies else None
    shown = {
        "outcome": ending.outcome,
        "afterMs": run.elapsed_ms,
        **(response or {"status": run.status, "body": None}),
    }
    await run.runtime.record(Write(_record, _LateAnswer(run, ending, shown), run.conversation_key))


def _record(answers: Sequence[_LateAnswer]) -> None:
    timeline = Timeline()
    for answer in answers:
        run, ending = answer.run, answer.ending
        is_erased = load_log(run.log_id) is None
        claim = Claim.unscoped.select_for_update().filter(id=run.log_id).first()
        # A person may have settled it meanwhile, but the endpoint's own "done" outranks that.
        open_states = ("unknown", "failed") if ending.outcome == "succeeded" else ("unknown",)
        columns: JsonObject = {}
        if ending.outcome != "unknown" and (claim is None or claim.state in open_states):
            columns = {"outcome": ending.outcome, "error": ending.error or ""}
            if claim:
                # "Mark as not done" will have cleared it.
                claim.intent = intent_of(run, digest_arguments(run), run.values)
                claim = settled(claim, ending, run)
                claim.ends_at, claim.next_intent = timeline.now, next_intent_of(run)
                claim.sealed_answer = "" if is_erased else claim.sealed_answer
                claim.save()
                update_repeats(claim, ending.outcome, ending.error)
        if not is_erased and (saving := saving_for(run)):
            apply_changes([replace(saving, place=timeline.place(run))])
        amend_log(run.log_id, detail={"lateAnswer": answer.shown}, **columns)
