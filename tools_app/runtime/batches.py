"""The calls of one model turn: which run together, which in order, and which must wait."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from oktivo.connections.encryption import digest
from oktivo.core.arguments import read_arguments
from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.errors import Conflict, Invalid, Unavailable
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import comparable
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.raw_json import draft_json
from oktivo.core.results import CallFailure, CallResult, invalid_arguments
from tools_app.runtime.heavy_work import HEAVY_BYTES, run_heavy
from tools_app.runtime.invocation import invoke_run, start_run
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import Call, Run
from tools_app.runtime.toolbox import Toolbox

# Wraps each call of a batch, for a route that reports when each one starts and ends.
Watch = Callable[[Call, Awaitable[CallResult]], Awaitable[CallResult]]

# More calls than this, begun all at once, would hold up everyone else's.
_LARGEST_BURST = 8
_SECONDS_TO_ADMIT_A_CALL = 0.0002

_NO_TIME = (
    "This was not done, because the calls before it took up the time for this request. "
    "Call it again now, if it is still wanted."
)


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
