"""`invoke`: the only way that a tool is run, whichever door the call came through."""

import asyncio

from logs_app.entries import save_logs
from oktivo.core.errors import Unavailable
from oktivo.core.limits import MAX_CALLS_IN_FLIGHT
from oktivo.core.results import CallFailure, CallResult, Ending
from oktivo.core.spec import ToolSpec
from tools_app.runtime.closing import close_call
from tools_app.runtime.compiled import CompiledTool
from tools_app.runtime.executing import execute
from tools_app.runtime.late import listen_for_late_answer
from tools_app.runtime.limiting import limit_for, spend_limit
from tools_app.runtime.log_entry import build_running_log
from tools_app.runtime.once import answer_resend, run_once
from tools_app.runtime.prepare import begin, prepare
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import Call, Run
from tools_app.runtime.toolbox import Toolbox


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
