"""The calls of one model turn: reads run together, writes in turn, and each gets an answer."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from oktivo.connections.encryption import digest
from oktivo.core.errors import Conflict, Invalid, Unavailable
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import comparable
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.results import CallFailure, CallResult, invalid_arguments
from tools_app.runtime.invoke import invoke_run, start_run
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import Call, Run
from tools_app.runtime.toolbox import Toolbox

# Awaits one call as its turn comes, for a door that tells of each as it starts and ends.
Watch = Callable[[Call, Awaitable[CallResult]], Awaitable[CallResult]]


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
