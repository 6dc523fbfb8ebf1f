"""One turn of a chat: settle what was waiting, then let the model talk and call until it is done.

The history is saved before any call runs, so whatever happens next, the model learns of it.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from agents_app.chat import events
from agents_app.chat.events import CONFIRM, DECLINE, Event
from agents_app.chat.history import ChatStep, HistoryEntry
from agents_app.chat.lease import Lease
from agents_app.chat.model_client import ModelFailed, Prompt, PromptRefused, ask_model
from agents_app.chat.text_tool_calls import TextFilter, split_calls
from oktivo.core.errors import Conflict, Invalid, Refusal, Unavailable
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.results import CallFailure, CallResult, Ending, unknown
from oktivo.core.spec import ToolSpec
from oktivo.core.turns import CallerTurn

Follow = Callable[[ChatStep, Awaitable[CallResult]], Awaitable[CallResult]]

logger = logging.getLogger(__name__)

MAX_ROUNDS = 16
DELAYED_AFTER_SECONDS = 2

_INTERRUPTED = unknown(CallFailure("internal_error", "The turn was interrupted")).result
_UNANSWERED = unknown(CallFailure("timeout", "The user went on without this call's output")).result
_NOTHING_HELD = "(I answered a request for approval, but no action is waiting for one.)"
_HAS_ENDED = "({} was still running, and has ended now. Its result is above: tell me how it went.)"


class ToolExecutor(Protocol):
    """How the chat loop runs an agent's tools."""

    specs: Mapping[str, ToolSpec]

    async def run(self, steps: Sequence[ChatStep], turn: CallerTurn, follow: Follow) -> None:
        """Each call is awaited through `follow`, when its turn comes."""

    async def decide(self, step: ChatStep, *, approve: bool) -> CallResult: ...

    async def find_result(self, step: ChatStep) -> CallResult:
        """A pending call's result as of now. It doesn't wait."""

    def handed_back(self, step: ChatStep, result: CallResult) -> Json:
        """The arguments of a local call that the client must run, or None if it has its answer."""

    async def take_output(self, step: ChatStep, output: Json) -> Ending:
        """Treats a local tool's output like an endpoint's reply: filtered, saved and logged."""

    async def log_unanswered(self, step: ChatStep) -> None: ...


@dataclass(frozen=True, slots=True)
class TurnInput:
    """A request's input: the user's message, or local tools' outputs by call id."""

    message: str
    outputs: Mapping[str, Json]

    @property
    def is_answer(self) -> bool:
        return bool(self.outputs) or self.message in (CONFIRM, DECLINE)


class Turn:
    def __init__(
        self,
        lease: Lease,
        tools: ToolExecutor,
        prompt: Prompt,
        said: TurnInput,
        conversation_id: str,
    ) -> None:
        """Raises a `Refusal` if what was said doesn't fit the conversation."""
        self._lease, self._history = lease, lease.history
        self._tools, self._prompt, self._said = tools, prompt, said
        self._conversation_id = conversation_id
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._text: list[str] = []
        self._asking: asyncio.Timeout | None = None
        self._is_abandoned = False
        self._check()

    async def listen(self) -> AsyncGenerator[Event, None]:
        """Ends with `done`. Leaving early stops the model, but never a call that is running."""
        try:
            while (event := await self._events.get())["type"] != "done":
                yield event
            yield event
        finally:
            self._is_abandoned = True
            if self._asking and not self._asking.expired():
                self._asking.reschedule(0)

    async def run(self) -> None:
        renewing = asyncio.create_task(self._lease.keep_alive())
        try:
            try:
                await self._take_in()
                await self._go_on()
            finally:
                renewing.cancel()
                await self._lease.save(release=True)
        except Refusal as refusal:
            self._emit(events.error(refusal))
        except Exception:
            logger.exception("A chat turn failed")
            self._emit(events.error(Unavailable("Oktivo failed, and has logged why")))
        finally:
            # `done` is sent last, so that a client that answers at once finds the lease released.
            done = events.done("".join(self._text), self._history, self._conversation_id)
            if done["confirmation"]:
                self._emit(done["confirmation"])
            self._emit(done)

    def _check(self) -> None:
        # An id that has been answered may be sent again, by a caller that retries.
        known = {step.id for step in self._history.last_steps if step.state != "held"}
        if strangers := [step_id for step_id in self._said.outputs if step_id not in known]:
            problem = f"No call {strangers[0]} is waiting for its output in this conversation"
            raise Invalid.about("toolOutputs", problem)
        # A double click must not approve an action that nobody has been shown yet.
        if (
            self._said.message == CONFIRM
            and self._lease.has_waited
            and self._history.waiting("held")
        ):
            raise Conflict("Another turn ran meanwhile. Look at what is waiting, and confirm again")

    async def _take_in(self) -> None:
        history, said = self._history, self._said
        for step in history.waiting("running"):
            step.finish(_INTERRUPTED)
        held = history.waiting("held")
        if said.outputs:
            for step in history.waiting("handed_back"):
                if step.id in said.outputs:
                    ending = await self._tools.take_output(step, said.outputs[step.id])
                    step.finish(ending.result)
                    self._emit(events.tool_result(step, ending))
        elif said.is_answer and held:
            await self._decide(held[0], approve=said.message == CONFIRM)
        else:
            for step in held:
                await self._decide(step, approve=False)
            for step in history.waiting("handed_back"):
                await self._tools.log_unanswered(step)
                step.finish(_UNANSWERED)
            await self._take_late_results()
            if said.is_answer:
                # A click on a stale button is no answer to a read-back.
                history.entries.append(HistoryEntry("user", _NOTHING_HELD))
            else:
                history.add_message(said.message)

    async def _take_late_results(self) -> None:
        """Each goes in its call's place, so that an endpoint's words never pass for the user's."""
        entries = self._history.entries
        for step in [step for entry in entries for step in entry.steps if step.is_pending]:
            result = await self._tools.find_result(step)
            if result.ending.outcome != "pending":
                self._settle(step, result)
                entries.append(HistoryEntry("user", _HAS_ENDED.format(step.name)))

    async def _go_on(self) -> None:
        history = self._history
        for rounds in range(MAX_ROUNDS + 1):
            if self._is_abandoned or any(step.state != "done" for step in history.last_steps):
                return
            if rounds == MAX_ROUNDS:
                raise ModelFailed(f"The model was still calling tools after {MAX_ROUNDS} rounds")
            history.trim()
            reply = await self._ask()
            if reply.text.strip() or reply.steps:
                history.entries.append(reply)
            if not reply.steps:
                history.options = {}
                return
            await self._lease.save()
            await self._tools.run(reply.steps, history.caller_turn, self._follow)

    async def _ask(self) -> HistoryEntry:
        specs, speech, heard = self._tools.specs, TextFilter(), []
        # A blank line separates an earlier round's text from this round's.
        gap = ["\n\n"] if self._text and not self._text[-1].endswith("\n") else []

        def say(text: str) -> None:
            if text:
                self._text.append(gap.pop() + text if gap else text)
                self._emit(events.text(self._text[-1]))

        def hear(piece: str) -> None:
            heard.append(speech.add(piece))
            say(heard[-1])

        entries, reply = list(self._history.entries), None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._asking:
                    reply = await ask_model(self._prompt, entries, list(specs.values()), hear)
        except PromptRefused:
            # Left in the history, the message would have every later request refused too.
            if entries and entries[-1].role == "user":
                self._history.entries.pop()
            raise
        finally:
            self._asking = None
        if reply is None:
            return HistoryEntry("model", "".join(heard))
        spoken = reply.text
        if specs and not reply.steps:
            spoken, calls = split_calls(reply.text, specs)
            reply.steps = [ChatStep(new_id("call"), name, arguments) for name, arguments in calls]
        if len(reply.steps) > MAX_CALLS_PER_BATCH:
            raise ModelFailed(f"The model asked for more than {MAX_CALLS_PER_BATCH} calls at once")
        say(spoken[speech.passed :])
        return reply

    async def _decide(self, step: ChatStep, *, approve: bool) -> None:
        deciding = self._tools.decide(step, approve=approve)
        if approve:
            await self._follow(step, deciding)
        else:
            self._settle(step, await deciding)

    async def _follow(self, step: ChatStep, work: Awaitable[CallResult]) -> CallResult:
        """Emits an event when a call starts, if it is slow to answer, and when it ends."""
        spec, loop = self._tools.specs.get(step.name), asyncio.get_running_loop()
        self._emit(events.tool_call(step, spec))
        timer = loop.call_later(DELAYED_AFTER_SECONDS, self._emit, events.tool_delayed(step, spec))
        try:
            result = await work
        finally:
            timer.cancel()
        self._settle(step, result)
        return result

    def _settle(self, step: ChatStep, result: CallResult) -> None:
        spec, step.log_id = self._tools.specs.get(step.name), result.log_id
        step.is_pending = result.ending.outcome == "pending"
        if result.confirmation:
            step.state, step.confirmation = "held", result.confirmation
        elif (inputs := self._tools.handed_back(step, result)) is not None:
            step.state, step.inputs = "handed_back", inputs
            return
        else:
            step.finish(result.result)
        self._emit(events.call_result(step, result, is_mock=bool(spec and spec.mock)))

    def _emit(self, event: Event) -> None:
        self._events.put_nowait(event)
