"""A conversation's start: store its context, and run the agent's look-ups before the greeting."""

import asyncio
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from agents_app.conversations import StateChange, apply_changes, conversation_key, list_callers
from logs_app.callers import name_caller
from oktivo.core.agent import Context
from oktivo.core.jsonvalue import JsonObject
from tools_app.runtime.invocation import invoke
from tools_app.runtime.process import Runtime
from tools_app.runtime.run import START, Call
from tools_app.runtime.toolbox import Toolbox

# The answer is promised within 3 s. The rest is for getting here and back.
_SECONDS_FOR_LOOK_UPS = 2.7


@dataclass(frozen=True, slots=True)
class Start:
    # By tool. None for a look-up that failed, or that is still running.
    results: JsonObject
    today: str


async def start_conversation(
    runtime: Runtime, toolbox: Toolbox, conversation_id: str, context: Context
) -> Start:
    """With no `conversation_id` nothing is saved. A late look-up goes on, and saves its values."""
    runtime.warm_up.begin(toolbox)
    agent = toolbox.agent
    results: JsonObject = dict.fromkeys(agent.on_start)
    call = Call("", {}, "", conversation_id, context.user_fields, context.variables or {}, START)

    async def look_up(name: str) -> None:
        result = await invoke(runtime, toolbox, replace(call, tool_name=name))
        if result.success:
            results[name] = result.result

    async def begin() -> None:
        if conversation_id:
            await store_context(runtime, toolbox, conversation_id, context, is_start=True)
        if agent.allow_tool_use:
            # A look-up that this server is too busy for is one more that gives nothing.
            await asyncio.gather(*map(look_up, results), return_exceptions=True)

    beginning = runtime.spawn(begin())
    await asyncio.wait([beginning], timeout=_SECONDS_FOR_LOOK_UPS)
    if beginning.done():
        beginning.result()
    return Start(results.copy(), agent.region().describe_today(datetime.now(UTC)))


async def store_context(
    runtime: Runtime,
    toolbox: Toolbox,
    conversation_id: str,
    context: Context,
    *,
    is_start: bool = False,
) -> None:
    key = conversation_key(toolbox.agent_id, conversation_id)
    user = context.user_fields if context.user else None
    caller = name_caller(user or {}, context.variables or {}, toolbox.agent.country)
    callers = list_callers(toolbox.organization_id, toolbox.agent_id, conversation_id, caller)
    change = StateChange(key, user, context.variables, is_start=is_start, callers=callers)
    await runtime.writer.submit(apply_changes, change, lock=key)
