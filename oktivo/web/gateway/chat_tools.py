"""An agent's tools as one chat request sees them. Every call goes through `invoke`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from agents_app.chat.history import ChatStep
from agents_app.chat.turn import Follow
from agents_app.conversations import StateChange, apply_changes, conversation_key
from logs_app.entries import Scrubber, amend_log
from oktivo.accounts.access import Actor
from oktivo.core.agent import LocalTool, ToolNames
from oktivo.core.api_model import ApiModel
from oktivo.core.checks import parse_tool
from oktivo.core.content import Content
from oktivo.core.errors import Invalid, NotFound
from oktivo.core.interpreter import NO_BINDINGS, Bindings
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_object
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.core.redaction import Redactor
from oktivo.core.results import CallFailure, CallResult, Ending, failed, unknown
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result
from oktivo.core.turns import CallerTurn
from tools_app.runtime import (
    EXPIRED,
    HANDED_BACK,
    Call,
    CompiledTool,
    Runtime,
    Toolbox,
    decide,
    find_bindings,
    invoke_batch,
    shown_result,
    wait_for_result,
)

# What OpenAI, Anthropic and Gemini all accept.
_SAFE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class ToolChoice(ApiModel):
    """Each field that is given wins over the agent's."""

    allow_tool_use: bool | None = None
    available_tools: ToolNames = None
    available_tool_details: (
        Annotated[tuple[LocalTool, ...], Field(max_length=MAX_TOOLS_PER_AGENT)] | None
    ) = None


@dataclass(slots=True)
class ChatToolExecutor:
    runtime: Runtime
    actor: Actor
    agent_id: str
    choice: ToolChoice
    # The request's own local tools, from `compile_details`.
    added: Mapping[str, CompiledTool]
    # What all the turn's calls share: conversation, user and variables.
    context: Call
    specs: Mapping[str, ToolSpec] = field(default_factory=dict)
    _toolbox: Toolbox | None = None
    _tools: Mapping[str, CompiledTool] = field(default_factory=dict)

    def choose(self, toolbox: Toolbox) -> Toolbox:
        """The agent's toolbox under the request's choices, which add no stored tool to it."""
        agent, choice, tools = toolbox.agent, self.choice, toolbox.all_tools
        names = choice.available_tools
        if choice.available_tool_details is not None:
            tools = {
                name: tool
                for name, tool in tools.items()
                if tool.spec.traits.has_endpoint or tool.is_shared or name in (names or ())
            } | dict(self.added)
        if names is None and agent.available_tools is not None:
            names = (*agent.available_tools, *self.added)
        allowed = agent.allow_tool_use if choice.allow_tool_use is None else choice.allow_tool_use
        agent = agent.model_copy(update={"allow_tool_use": allowed, "available_tools": names})
        chosen = replace(toolbox, agent=agent, all_tools=tools)
        self._toolbox, self._tools = chosen, tools
        self.specs = {name: tool.spec for name, tool in chosen.tools.items()}
        return chosen

    async def run(self, steps: Sequence[ChatStep], turn: CallerTurn, follow: Follow) -> None:
        # Read afresh: a tool that was switched off while the model thought must not run.
        fresh = await self.runtime.catalog.toolbox(self.actor, self.agent_id, self.context.version)
        toolbox = self.choose(fresh)
        chooses = (self.choice.allow_tool_use, self.choice.available_tools) != (None, None)
        context = replace(
            self.context, offered_by_request=chooses, turn=turn.number, caller_said=turn.said
        )
        calls = [
            replace(context, tool_name=step.name, arguments=step.arguments, call_id=step.id)
            for step in steps
        ]
        by_id = {step.id: step for step in steps}
        await invoke_batch(
            self.runtime, toolbox, calls, lambda call, work: follow(by_id[call.call_id], work)
        )

    async def decide(self, step: ChatStep, *, approve: bool) -> CallResult:
        hold_id = step.confirmation["id"] if step.confirmation else ""
        try:
            return await decide(
                self.runtime,
                self.actor,
                self.agent_id,
                hold_id,
                approve=approve,
                hands_back=True,
                tells_model=True,
            )
        except NotFound:
            # The chat history is kept for longer than its calls' claims.
            return CallResult(EXPIRED, step.id, step.log_id, 0)

    async def find_result(self, step: ChatStep) -> CallResult:
        try:
            return await wait_for_result(self.runtime, self.agent_id, step.log_id, 0)
        except NotFound:
            gone = unknown(CallFailure("timeout", "This call's result is no longer kept"))
            return CallResult(gone, step.id, step.log_id, 0)

    def handed_back(self, step: ChatStep, result: CallResult) -> Json:
        tool = self._tools.get(step.name)
        # An endpoint's reply may hold any key, so the tool's kind decides.
        if not tool or tool.wire_spec.traits.has_endpoint or tool.spec.mock or not result.success:
            return None
        step.log_bodies, step.sensitive_params = tool.spec.log_bodies, tool.spec.sensitive_params
        return result.result.get(HANDED_BACK)

    async def take_output(self, step: ChatStep, output: Json) -> Ending:
        key = conversation_key(self.agent_id, self.context.conversation_id)
        # This request's user, if it names one, has been stored by now.
        user = (await self.runtime.conversation(key)).user
        secrets = Redactor([user.get("auth_token", "")])
        tool = self._tools.get(step.name)
        bindings = NO_BINDINGS
        if tool and self._toolbox and tool.shaper.needs_bindings:
            call = replace(self.context, tool_name=step.name, arguments=step.arguments)
            bindings = await find_bindings(self.runtime, self._toolbox, call)
        ending, saved = _shape_output(tool, output, secrets, bindings)
        if saved:
            change = StateChange(key, saved=saved, log_id=step.log_id)
            await self.runtime.writer.submit(apply_changes, change, lock=key)
        sensitive = Sensitive(step.sensitive_params, common=tool is None or tool.spec.auto_mask)
        scrub = Scrubber.of(secrets, sensitive, [step.inputs, output])
        result = shown_result(tool, ending.result, scrub) if tool else scrub.value(ending.result)
        told = {"result": result, "reason": scrub.line(ending.detail)}
        await self.runtime.query(
            amend_log,
            step.log_id,
            note="Run by the caller",
            detail=told if step.log_bodies else {},
            outcome=ending.outcome,
            error=ending.error or "",
        )
        return ending

    async def log_unanswered(self, step: ChatStep) -> None:
        await self.runtime.query(amend_log, step.log_id, note="The caller never sent its output")


def _shape_output(
    tool: CompiledTool | None, output: Json, secrets: Redactor, bindings: Bindings
) -> tuple[Ending, JsonObject]:
    """How the call ended, and the values to save."""
    if tool is None or tool.wire_spec.traits.has_endpoint:
        # The tool has been removed since, so it has no reply rules to apply.
        return Ending("succeeded", cut_result(secrets.json(output))), {}
    try:
        result, saved = tool.shaper.shape(200, Content(output, is_json=True), secrets, "", bindings)
    except CallFailure as failure:
        ending = failed(failure, tool.spec.messages.get("failed", ""))
        return ending, dict.fromkeys(tool.spec.save_fields)
    return Ending("succeeded", result), saved


def compile_details(details: Sequence[LocalTool], callback_url: str) -> dict[str, CompiledTool]:
    """Raises `Invalid`. Checking hundreds of schemas takes a while, so call it on a thread."""
    tools = {}
    for index, detail in enumerate(details):
        try:
            if not _SAFE_NAME.fullmatch(detail.name):
                raise Invalid(
                    "A name has up to 64 letters, digits, _ and -, and starts with a letter"
                )
            if detail.name in tools:
                raise Invalid(f"Two tools are named {detail.name}")
            tools[detail.name] = _compile(json_text(detail.to_tool_fields()), callback_url)
        except Invalid as error:
            raise Invalid.about(f"availableToolDetails.{index}", error.message) from None
    return tools


@lru_cache(maxsize=MAX_TOOLS_PER_AGENT)
def _compile(written: str, callback_url: str) -> CompiledTool:
    fields: JsonObject = parse_object(written)
    # Only a stored tool's name has to be snake_case.
    spec = parse_tool({**fields, "toolName": "local"})
    named = spec.model_copy(update={"tool_name": fields["toolName"]})
    return CompiledTool(named, callback_url=callback_url)
