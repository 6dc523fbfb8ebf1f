"""`invoke`: the only way that a tool is run, whichever door the call came through."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from logs_app.entries import save_logs
from oktivo.connections.encryption import digest
from oktivo.core.errors import Conflict, Invalid, Unavailable
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import comparable
from oktivo.core.limits import MAX_CALLS_IN_FLIGHT, MAX_CALLS_PER_BATCH
from oktivo.core.results import CallFailure, CallResult, Ending, invalid_arguments
from oktivo.core.spec import ToolSpec
from tools_app.runtime.compiled import CompiledTool
from tools_app.runtime.finish import close_call
from tools_app.runtime.idempotency import answer_resend, listen_for_late_answer, run_once
from tools_app.runtime.limits import limit_for, spend_limit
from tools_app.runtime.log_entry import build_running_log
from tools_app.runtime.prepare import begin, prepare
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import Call, Run
from tools_app.runtime.send import execute
from tools_app.runtime.toolbox import Toolbox

# Awaits one call as its turn comes, for a door that tells of each as it starts and ends.
Watch = Callable[[Call, Awaitable[CallResult]], Awaitable[CallResult]]


async def invoke(runtime: Runtime, toolbox: Toolbox, call: Call) -> CallResult:
    """Raises `Conflict` for a reused call id, and `Unavailable` when we can't take the call."""
    return await invoke_run(start_run(runtime, toolbox, call))


def start_run(runtime: Runtime, toolbox: Toolbox, call: Call) -> Run:
    tool = toolbox.tools.get(call.tool_name) or _absent_tool(call.tool_name)
    return begin(Run(runtime, toolbox, tool, call))


async def invoke_run(run: Run) -> CallResult:
    if run.runtime.calls_in_flight >= MAX_CALLS_IN_FLIGHT:
        raise Unavailable(f"This server has {MAX_CALLS_IN_FLIGHT} calls in flight, its limit")
    if run.tool.is_write:
        # A caller that hangs up doesn't cancel a write.
        return await asyncio.shield(run.runtime.spawn(_counted(run)))
    return await _counted(run)


def _absent_tool(name: str) -> CompiledTool:
    """A stand-in. Nothing says which of its arguments are sensitive, so none is logged."""
    name = name[:200].replace("\0", "")
    spec = ToolSpec.model_construct(
        tool_name=name, tool_description="", log_bodies=False, mock=True
    )
    return CompiledTool(spec, fault=("tool_not_found", f"This agent has no tool {name}"))


async def _counted(run: Run) -> CallResult:
    run.runtime.calls_in_flight += 1
    try:
        return await _take_steps(run)
    finally:
        run.runtime.calls_in_flight -= 1


async def _take_steps(run: Run) -> CallResult:
    tool, call = run.tool, run.call
    needs_claim = (tool.runs_once or tool.spec.requires_confirmation) and not call.is_test
    try:
        if run.waits_for:
            raise _put_off(run)
        await prepare(run)
        limit = limit_for(run)
        if limit and not needs_claim:
            await spend_limit(run, limit)
    except CallFailure as failure:
        could_be_resend = call.call_id and (needs_claim or tool.is_absent)
        if could_be_resend and (answer := await answer_resend(run)):
            return answer
        return await _finish(run, run.fail(failure))
    if needs_claim:
        return await run_once(run, limit)
    if tool.is_write:
        await run.runtime.writer.submit(
            save_logs, build_running_log(run), lock=run.conversation_key
        )
        run.has_row = True
    return await _finish(run, await execute(run))


def _put_off(run: Run) -> CallFailure:
    detail = (
        f"This was not done, because {run.waits_for}, which was called before it, is waiting for "
        "an answer. Once that is settled, call this again if it is still wanted."
    )
    return CallFailure("earlier_call_waiting", detail)


async def _finish(run: Run, ending: Ending) -> CallResult:
    await close_call(run, ending)
    listen_for_late_answer(run)
    return run.answer(ending)


async def invoke_batch(
    runtime: Runtime, toolbox: Toolbox, calls: Sequence[Call], watch: Watch = lambda _, work: work
) -> list[CallResult]:
    """The results in order. A call that `invoke` would raise for fails alone, with no log row."""
    if len(calls) > MAX_CALLS_PER_BATCH:
        raise Invalid.about("calls", f"Send {MAX_CALLS_PER_BATCH} calls at most")
    if len(calls) > 1:
        _number(toolbox, calls)
    results: list[CallResult] = []
    waiting = ""
    for group in _groups(toolbox, calls):
        # Started only now, so that each call has its whole deadline.
        runs = [start_run(runtime, toolbox, call) for call in group]
        # A write may rest on the one before it. One that needs approval is held in any case.
        if runs[0].tool.is_write and not runs[0].tool.spec.requires_confirmation:
            runs[0].waits_for = waiting
        answers = [watch(run.call, _answer(run)) for run in runs]
        ended = [await answers[0]] if len(answers) == 1 else await asyncio.gather(*answers)
        for call, result in zip(group, ended, strict=True):
            if result.ending.outcome == "held" or result.ending.error == "possible_repeat":
                waiting = waiting or call.tool_name
        results += ended
    return results


def _number(toolbox: Toolbox, calls: Sequence[Call]) -> None:
    request_id, seen = new_id("req"), Counter[str]()
    for call in calls:
        call.request_id = request_id
        if (tool := toolbox.tools.get(call.tool_name)) and tool.runs_once:
            with suppress(CallFailure):
                key = digest(call.tool_name, comparable(tool.checker.check(call.arguments)))
                call.occurrence = seen[key]
                seen[key] += 1


def _groups(toolbox: Toolbox, calls: Sequence[Call]) -> list[list[Call]]:
    """A write runs alone, and a read of saved values waits for the calls before it."""
    groups: list[list[Call]] = []
    follows_write = True
    for call in calls:
        tool = toolbox.tools.get(call.tool_name)
        is_write = tool is not None and tool.is_write
        if follows_write or is_write or (tool and "saved" in tool.sources):
            groups.append([])
        groups[-1].append(call)
        follows_write = is_write
    return groups


async def _answer(run: Run) -> CallResult:
    try:
        return await invoke_run(run)
    except Conflict as refusal:
        failure = invalid_arguments({"callId": refusal.errors["callId"][0]})
    except Unavailable as refusal:
        failure = CallFailure("internal_error", refusal.message)
    run.log_id = ""
    return run.answer(run.fail(failure))
