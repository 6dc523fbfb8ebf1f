"""`invoke` is the only way that a tool is run, whichever route the call came by."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from logs_app.entries import save_logs
from oktivo.core.interpreter import Bindings
from oktivo.core.results import CallFailure, CallResult
from oktivo.core.spec import ToolSpec
from tools_app.runtime.finish import finish_call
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
from tools_app.runtime.prepare import (
    judge_requires,
    note_what_a_test_skips,
    prepare,
    prepare_read_back,
)
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import START, Call, Run
from tools_app.runtime.send import execute
from tools_app.runtime.toolbox import CompiledTool, Toolbox

_SECONDS_BETWEEN_CALLS = 0.001


async def invoke(runtime: Runtime, toolbox: Toolbox, call: Call) -> CallResult:
    """Raises `Conflict` for a reused call id, and `Unavailable` when we can't take the call."""
    return await invoke_run(start_run(runtime, toolbox, call))


async def _take_steps(run: Run, put_off: str) -> CallResult:
    """The steps of a call, in order. A step that stops the call answers it."""
    tool, call = run.tool, run.call
    run.runtime.warm_up.prolong(run.toolbox)
    needs_claim = (tool.takes_claim or run.answers_early) and call.is_from_model
    unmet = limit = None

    try:
        if put_off:
            raise CallFailure("earlier_call_waiting", put_off)
        # 1. Check the arguments, gather the values and build the request.
        await prepare(run)
        # 2. Judge its rules, then count it towards its limits. A claimed call is refused or
        # counted in step 3 instead, once it is known not to be a repeat.
        unmet = await run.compute(judge_requires, run)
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
        return await finish_call(run, run.fail(unmet or judge_requires(run) or failure))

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
    steps = _wait_turn(run, put_off) if is_in_burst else run.traced(_take_steps(run, put_off))
    if run.tool.is_write or run.answers_early:
        # A caller that hangs up doesn't cancel a write, or leave a claim unsettled.
        return await asyncio.shield(run.runtime.spawn(steps, place))
    with place:
        return await steps


async def _wait_turn(run: Run, put_off: str) -> CallResult:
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
