"""`invoke` is the only way that a tool is run, whichever route the call came by."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from logs_app.entries import save_logs
from oktivo.connections.encryption import digest
from oktivo.core.arguments import read_arguments
from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.errors import Conflict, Invalid, Unavailable
from oktivo.core.ids import new_id
from oktivo.core.interpreter import Bindings
from oktivo.core.jsonvalue import comparable, draft_json
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.results import CallFailure, CallResult, invalid_arguments
from oktivo.core.spec import ToolSpec
from tools_app.runtime.compiled import CompiledTool
from tools_app.runtime.finish import finish_call
from tools_app.runtime.heavy_work import HEAVY_BYTES, run_heavy
from tools_app.runtime.idempotency import (
    answer_held,
    answer_resend,
    answer_ungranted,
    claim_call,
    listen_for_late_answer,
    send_claimed,
)
from tools_app.runtime.limits import limit_for, spend_limit
from tools_app.runtime.log_entry import build_running_log
from tools_app.runtime.prepare import prepare, prepare_read_back
from tools_app.runtime.process import Runtime
from tools_app.runtime.requirements import judge_requires, note_what_a_test_skips
from tools_app.runtime.run import START, Call, Run
from tools_app.runtime.send import execute
from tools_app.runtime.toolbox import Toolbox

# Wraps each call of a batch, for a route that reports when each one starts and ends.
Watch = Callable[[Call, Awaitable[CallResult]], Awaitable[CallResult]]

# More calls than this, begun all at once, would hold up everyone else's.
_LARGEST_BURST = 8
_SECONDS_BETWEEN_CALLS = 0.001
_SECONDS_TO_ADMIT_A_CALL = 0.0002

_NO_TIME = (
    "This was not done, because the calls before it took up the time for this request. "
    "Call it again now, if it is still wanted."
)


async def invoke(runtime: Runtime, toolbox: Toolbox, call: Call) -> CallResult:
    """Raises `Conflict` for a reused call id, and `Unavailable` when we can't take the call."""
    return await invoke_run(start_run(runtime, toolbox, call))


async def _take_steps(run: Run, put_off: str) -> CallResult:
    """The steps of a call, in order. A step that stops the call answers it."""
    tool, call = run.tool, run.call
    run.runtime.warm_up.prolong(run.toolbox)
    needs_claim = (tool.takes_claim or run.answers_early) and call.is_from_model

    try:
        if put_off:
            raise CallFailure("earlier_call_waiting", put_off)
        # 1. Check the arguments, gather the values and build the request.
        await prepare(run)
        # 2. Judge its rules, then count it towards its limits. A claimed call is refused or
        # counted in step 3 instead, once it is known not to be a repeat.
        unmet, limit = await run.compute(judge_requires, run), None
        if unmet is None:
            prepare_read_back(run)
            limit = limit_for(run)
        elif not needs_claim:
            raise unmet
        if limit and not needs_claim:
            await spend_limit(run, limit)
    except CallFailure as failure:
        # A resend gets its first answer, even if the call could no longer be made.
        could_be_resend = call.call_id and (needs_claim or tool.is_absent)
        if could_be_resend and (answer := await answer_resend(run)):
            return answer
        # A rule says what to do about the value that the request lacks.
        return await finish_call(run, run.fail(judge_requires(run) or failure))

    if (needs_claim or tool.is_write) and run.conversation_key and run.stored is None:
        # Its log row is written before it is sent, and must name the caller already.
        run.stored = await run.runtime.conversation(run.conversation_key)
    if needs_claim:
        # 3. Commit a claim first: if we crash mid-call, a retry must not book the table twice.
        # A repeat stops here, and so does a call that the caller has yet to hear read back.
        claimed = await claim_call(run, limit, is_refused=unmet is not None)
        if unmet and claimed.kind == "refused":
            return await finish_call(run, run.fail(unmet))
        if claimed.kind != "granted":
            return await answer_ungranted(run, claimed)
        # 4. Hold the call for approval. `approvals.decide` takes it on from here.
        if run.needs_approval:
            return answer_held(run, claimed.claim)
        return await send_claimed(run, claimed.claim)
    if tool.is_write:
        await _log_before_sending(run)

    # 5. Send it, and 6. commit how it ended. `send_claimed` does the same, and settles the claim.
    result = await finish_call(run, await execute(run))
    listen_for_late_answer(run)
    return result


def start_run(runtime: Runtime, toolbox: Toolbox, call: Call) -> Run:
    """Starts the call's deadline."""
    tools = toolbox.tools if call.is_from_model else toolbox.all_tools
    tool = tools.get(call.tool_name) or _absent_tool(call.tool_name)
    if call.source == START and not tool.fault and (obstacle := tool.spec.start_obstacle):
        detail = f"This can't run at a conversation's start, since {obstacle}"
        tool = replace(tool, fault=("channel_not_supported", detail))
    run = Run(runtime, toolbox, tool, call)
    if call.is_test:
        note_what_a_test_skips(run)
    elif not call.conversation_id and (
        tool.runs_once or tool.spec.save_fields or "saved" in tool.sources
    ):
        run.notes.append("No conversationId, so there is no repeat window and nothing is saved")
    return run


async def find_bindings(runtime: Runtime, toolbox: Toolbox, call: Call) -> Bindings:
    """The values for the expressions of a local tool, whose output comes in a later request."""
    run = start_run(runtime, toolbox, call)
    with suppress(CallFailure):
        await prepare(run)
    return run.prepared.bindings


async def invoke_run(run: Run, put_off: str = "", *, is_in_burst: bool = False) -> CallResult:
    """`put_off` tells the model why an earlier call in the batch keeps this one from running."""
    place = run.runtime.capacity.admit(run.owners)
    if run.tool.is_write or run.answers_early:
        # A caller that hangs up doesn't cancel a write, or leave a claim unsettled.
        return await asyncio.shield(run.runtime.spawn(_begin(run, put_off, is_in_burst), place))
    with place:
        return await _begin(run, put_off, is_in_burst)


async def _begin(run: Run, put_off: str, is_in_burst: bool) -> CallResult:
    if is_in_burst:
        queue = f"{run.toolbox.organization_id} calls"
        await run.runtime.capacity.wait_turn(queue, _SECONDS_BETWEEN_CALLS)
        # The wait was ours, so it isn't taken from the endpoint's time.
        run.started = time.monotonic()
    return await run.traced(_take_steps(run, put_off))


async def _log_before_sending(run: Run) -> None:
    """A write with no claim, such as a test, must still leave a log row if we crash."""
    log = await run.compute(build_running_log, run)
    await run.runtime.writer.submit(save_logs, log, lock=run.conversation_key)
    run.committed = run.committed._replace(has_log_row=True)


def _absent_tool(name: str) -> CompiledTool:
    """Stands in for an unknown tool. We can't tell which arguments are sensitive, so log none."""
    name = name[:200].replace("\0", "")
    spec = ToolSpec.model_construct(
        tool_name=name, tool_description="", log_bodies=False, mock=True
    )
    return CompiledTool(spec, fault=("tool_not_found", f"This agent has no tool {name}"))


def _explain_wait(waits_for: str) -> str:
    return (
        f"This was not done, because {waits_for}, which was called before it, is waiting for "
        "an answer. Once that is settled, call this again if it is still wanted."
    )


async def invoke_batch(
    runtime: Runtime,
    toolbox: Toolbox,
    calls: Sequence[Call],
    watch: Watch = lambda _, work: work,
    *,
    seconds: float = math.inf,
) -> list[CallResult]:
    """Runs the calls of one model turn, reads together and writes one by one, keeping their order.

    A call that `invoke` would raise for fails alone, with no log row. `seconds` is how long the
    caller listens. A call that might end after that isn't started, and nor is any after it.
    """
    if len(calls) > MAX_CALLS_PER_BATCH:
        raise Invalid.about("calls", f"Send {MAX_CALLS_PER_BATCH} calls at most")
    if len(calls) > 1:
        size = sum(
            len(draft_json(call.arguments)) * tool.checker.weight
            for call in calls
            if (tool := toolbox.tools.get(call.tool_name)) and tool.runs_once
        )
        if size < HEAVY_BYTES:
            _number(toolbox, calls, is_large=False)
        else:
            await run_heavy(
                toolbox.organization_id, size, partial(_number, toolbox, calls, is_large=True)
            )
    results: list[CallResult] = []
    waiting, only_read_backs_wait = "", True
    answer_by, is_late = time.monotonic() + seconds, False
    for group in _groups(toolbox, calls):
        if is_burst := len(group) > _LARGEST_BURST:
            queue = f"{toolbox.organization_id} batches"
            await runtime.capacity.wait_turn(queue, len(group) * _SECONDS_TO_ADMIT_A_CALL)
        # Started only now, so that each call has its whole deadline.
        runs = [start_run(runtime, toolbox, call) for call in group]
        # A write may depend on the one before it. One that needs approval is held in any case.
        must_wait = runs[0].tool.is_write and not runs[0].needs_approval
        if waiting and only_read_backs_wait and runs[0].reads_back:
            # One turn's read-backs are asked together.
            must_wait, runs[0].call.follows_read_back = False, True
        is_late |= bool(results) and any(run.answer_by > answer_by for run in runs)
        put_off = _explain_wait(waiting) if waiting and must_wait else _NO_TIME if is_late else ""
        answers = [watch(run.call, _answer(run, put_off, is_burst)) for run in runs]
        ended = [await answers[0]] if len(answers) == 1 else await asyncio.gather(*answers)
        for call, result in zip(group, ended, strict=True):
            if (
                result.ending.outcome in ("held", "pending")
                or result.ending.error == "possible_repeat"
            ):
                waiting = waiting or call.tool_name
                only_read_backs_wait &= result.ending.error == "read_back_required"
        results += ended
    return results


def _number(toolbox: Toolbox, calls: Sequence[Call], *, is_large: bool) -> None:
    """Gives the batch one request id, and numbers its identical writes so that each is sent."""
    request_id, seen = new_id("req"), Counter[str]()
    for call in calls:
        call.request_id = request_id
        if (tool := toolbox.tools.get(call.tool_name)) and tool.runs_once:
            with suppress(CallFailure):
                caller_number = str(call.variables.get(CALLER_NUMBER, ""))
                region = toolbox.agent.region(caller_number=caller_number)
                try:
                    checked = tool.checker.check(call.arguments, region=region, is_large=is_large)
                    meant = tool.checker.identify(checked)
                except CallFailure:
                    # A phone number may yet be read in the country of the conversation's caller.
                    meant = read_arguments(call.arguments)
                key = digest(call.tool_name, comparable(meant))
                call.occurrence = seen[key]
                seen[key] += 1


def _groups(toolbox: Toolbox, calls: Sequence[Call]) -> list[list[Call]]:
    """A write runs alone, and a read of saved values waits for the calls before it."""
    groups: list[list[Call]] = []
    follows_write = True
    for call in calls:
        tool = toolbox.tools.get(call.tool_name)
        is_write = tool is not None and tool.is_write
        reads_saved = toolbox.rules.reads_saved or (tool and "saved" in tool.sources)
        if follows_write or is_write or reads_saved:
            groups.append([])
        groups[-1].append(call)
        follows_write = is_write
    return groups


async def _answer(run: Run, put_off: str, is_in_burst: bool) -> CallResult:
    try:
        return await invoke_run(run, put_off, is_in_burst=is_in_burst)
    except Conflict as refusal:
        failure = invalid_arguments({"callId": refusal.errors["callId"][0]})
    except Unavailable as refusal:
        failure = CallFailure("internal_error", refusal.message)
    run.log_id = ""
    return run.answer(run.fail(failure))
