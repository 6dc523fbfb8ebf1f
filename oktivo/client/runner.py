"""`ToolRunner`: an agent that acts in a loop, can be steered, and remembers across restarts."""

import json
import logging
import math
import os
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

from oktivo.client.api import Oktivo
from oktivo.client.functions import output_of, to_json_value
from oktivo.client.replies import JsonObject, OktivoError, ToolCall

logger = logging.getLogger(__name__)

_ACTIONS_REMEMBERED = 20
_LONGEST_NOTE = 1000
_LONGEST_PAUSE_SECONDS = 60
_STATUS_AFTER = {"pause": "paused", "resume": "running", "stop": "stopped"}


class ToolRunner(ABC):
    # The runner's name and, unless an agent's id is given, the name of its agent.
    agent_name: ClassVar[str]
    display_name: ClassVar[str] = ""
    tool_name: ClassVar[str]
    tool_description: ClassVar[str]
    # A JSON Schema for the tool's arguments. Without one, any pass.
    tool_parameters: ClassVar[JsonObject | None] = None
    poll_interval: float = 1.0
    memory_every: float = 30.0
    commands: ClassVar[str] = "stop, pause, resume"

    def __init__(self, client: Oktivo | None = None, agent_id: str | None = None) -> None:
        self.client = client or Oktivo()
        self._own_client = None if client else self.client
        self.agent_id = agent_id or os.environ.get("OKTIVO_AGENT_ID", "")
        # Saved on the server, and back in place before a run's first call. Add what you like.
        self.memory: JsonObject = {}
        self.status = "running"

    @abstractmethod
    def get_state(self) -> JsonObject: ...

    @abstractmethod
    def execute_action(self, state: JsonObject) -> Any:
        """Takes the state merged with the model's arguments. The model is told what it returns."""

    @abstractmethod
    def state_summary(self, state: JsonObject) -> str: ...

    @abstractmethod
    def is_game_over(self, state: JsonObject) -> bool: ...

    def on_command(self, command: str) -> None:
        """Called for every command, after any pause, resume or stop has taken hold."""
        logger.info("%s got the command %s", self.agent_name, command)

    def build_instructions(self) -> str:
        lines = [
            f"You control {self.display_name or self.agent_name}.",
            f"You act only by calling {self.tool_name}: {self.tool_description}",
            "You are told the state whenever it changes. Take one action at a time.",
            "When there is nothing to do, say so and call nothing.",
        ]
        if any(self.memory.values()):
            remembered = json.dumps(to_json_value(self.memory), ensure_ascii=False)
            lines.append(f"You are resuming. What you remember: {remembered}")
        return "\n".join(lines)

    def run(self) -> str:
        """Acts until the game is over or it is stopped, and returns `finished` or `stopped`.

        It waits out failures of the network, the server and the model, and raises for the rest.
        """
        if self.client is not self._own_client:
            return self._run()
        try:
            return self._run()
        finally:
            self.client.close()
            # It holds no connection until it is used, by the caller or by another run.
            self.client = self._own_client = Oktivo()

    def _run(self) -> str:
        self.agent_id = self.agent_id or self._find_agent()
        self.status = "running"
        self._conversation_id: str | None = None
        self._calls: list[ToolCall] = []
        self._outputs: list[JsonObject] = []
        self._state_told: Any = None
        # Nothing may be saved over the stored memory before it has been read.
        self._saved_at = math.inf
        command = self._restore()
        try:
            self._obey(command)
            self._loop()
        finally:
            was_paused = self.status == "paused"
            self.status = "finished" if self.status == "finished" else "stopped"
            with suppress(OktivoError):
                self._report(self.get_state(), save=True, stays_paused=was_paused)
        return self.status

    def _find_agent(self) -> str:
        found = [each for each in self.client.list_agents() if each["name"] == self.agent_name]
        if len(found) != 1:
            problem = f"{len(found)} agents are named {self.agent_name}: pass agent_id"
            raise OktivoError(problem, 404)
        return str(found[0]["agentId"])

    def _restore(self) -> str | None:
        """Loads the stored memory, and returns the pending command."""
        reply = self._report(self.get_state())
        stored = reply["memory"] or {}
        self.memory.update(stored.get("memory", {}))
        # A runner that a person paused stays paused after a crash.
        self.status = "paused" if stored.get("paused") else "running"
        self._saved_at = time.monotonic()
        self._instructions = self.build_instructions()
        command: str | None = reply["command"]
        return command

    def _loop(self) -> None:
        failures = 0
        while self.status in ("running", "paused"):
            try:
                is_busy, failures = self._step(), 0
            except OktivoError as error:
                if not error.is_temporary:
                    raise
                logger.warning("%s will try again: %s", self.agent_name, error)
                is_busy, failures = False, min(failures + 1, 16)
            if not is_busy:
                backed_off = min(0.1 * 2**failures, _LONGEST_PAUSE_SECONDS) if failures else 0
                time.sleep(max(self.poll_interval, backed_off))

    def _step(self) -> bool:
        """Checks for a command, then takes one action or asks one question. False when idle."""
        state = self.get_state()
        is_over = self.is_game_over(state)
        if not is_over and self._obey(self._report(state)["command"]):
            return True
        if self.status != "running" and not is_over:
            return False
        if is_over:
            self.status = "finished"
        elif self._calls:
            self._act(self._calls.pop(0), state)
        elif self._outputs or to_json_value(state) != self._state_told:
            self._ask(state)
        else:
            return False
        return True

    def _act(self, call: ToolCall, state: JsonObject) -> None:
        result = output_of(self.execute_action, {**state, **call.arguments})
        self._outputs.append({"id": call.id, "output": {"result": result}})
        note = json.dumps({"action": call.arguments, "result": result}, ensure_ascii=False)
        recent = [*self.memory.get("recentActions", []), note[:_LONGEST_NOTE]]
        self.memory["recentActions"] = recent[-_ACTIONS_REMEMBERED:]

    def _ask(self, state: JsonObject) -> None:
        summary = self.state_summary(state)
        tool = {
            "name": self.tool_name,
            "description": self.tool_description,
            "parameters": self.tool_parameters,
        }
        if self._outputs:
            self._outputs[-1]["output"]["state"] = summary
        # If this fails, the next question is a plain message, which fits any conversation.
        outputs, self._outputs, self._state_told = self._outputs, [], None
        reply = self.client.chat(
            self.agent_id,
            None if outputs else f"State: {summary}",
            tool_outputs=outputs or None,
            conversation_id=self._conversation_id,
            instructions=self._instructions,
            allow_tool_use=True,
            available_tools=[self.tool_name],
            available_tool_details=[tool],
        )
        self._conversation_id, self._calls = reply.conversation_id, list(reply.tool_calls)
        self._state_told = to_json_value(state)

    def _obey(self, command: str | None) -> bool:
        if not command:
            return False
        self.status = _STATUS_AFTER.get(command.partition("_")[0], self.status)
        if self.status == "paused":
            # Drop the pending action: it may be out of date by the time the runner resumes.
            dropped = {"result": "Not done: a person paused the run"}
            self._outputs += [{"id": call.id, "output": {**dropped}} for call in self._calls]
            self._calls.clear()
        self._saved_at = -math.inf
        self.on_command(command)
        return True

    def _report(
        self, state: JsonObject, *, save: bool = False, stays_paused: bool = False
    ) -> JsonObject:
        now = time.monotonic()
        is_due = save or now - self._saved_at > self.memory_every
        stored = {"memory": self.memory, "paused": stays_paused or self.status == "paused"}
        reply = self.client.report_runner(
            self.agent_id,
            self.agent_name,
            state=state,
            summary=self.state_summary(state),
            status=self.status,
            display_name=self.display_name,
            commands=self.commands,
            poll_interval=self.poll_interval,
            **({"memory": stored} if is_due else {}),
        )
        self._saved_at = now if is_due else self._saved_at
        return reply
