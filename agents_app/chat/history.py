"""A chat's messages and tool calls, in a provider-neutral form."""

import time
from dataclasses import dataclass, field
from typing import Literal

from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.results import Confirmation
from oktivo.core.stored import read_record
from oktivo.core.turns import CallerTurn

MAX_HISTORY_BYTES = 400_000
MAX_HISTORY_ENTRIES = 200


@dataclass(slots=True)
class ChatStep:
    """One call that the model asked for."""

    # Our own id, because some servers give every call the same one.
    id: str
    name: str
    arguments: Json
    # The id that the model knows it by. A call that was written as text has none.
    model_id: str = ""
    state: Literal["running", "held", "handed_back", "done"] = "running"
    result: Json = None
    log_id: str = ""
    confirmation: Confirmation | None = None
    # For a local tool's call: its checked arguments, and how its output may be logged.
    inputs: Json = None
    log_bodies: bool = False
    sensitive_params: tuple[str, ...] = ()
    # Whether the call went on in the background, and `result` only says so.
    is_pending: bool = False

    def finish(self, result: Json) -> None:
        self.state, self.result = "done", result
        self.confirmation = self.inputs = None


@dataclass(slots=True)
class HistoryEntry:
    role: Literal["user", "model"]
    text: str
    steps: list[ChatStep] = field(default_factory=list)
    # The reply as the SDK gave it: providers want their signed reasoning back unchanged.
    native: Json = None
    at: float = field(default_factory=time.time)
    # For the user's own words: which of their turns it is. Earlier ones may have been trimmed.
    turn: int = 0
    # The model reached its length limit before it had finished.
    is_cut: bool = False


@dataclass(slots=True)
class ChatHistory:
    entries: list[HistoryEntry] = field(default_factory=list)
    # The options of the request that left calls waiting. Requests that answer inherit them.
    options: JsonObject = field(default_factory=dict)

    @property
    def last_steps(self) -> list[ChatStep]:
        return self.entries[-1].steps if self.entries else []

    @property
    def caller_turn(self) -> CallerTurn:
        number = max((entry.turn for entry in self.entries), default=0)
        said = [entry.text for entry in self.entries if number and entry.turn == number]
        return CallerTurn(number, "\n".join(said))

    def add_message(self, text: str) -> None:
        """The user's messages in a row are one turn, until the model has said something."""
        spoken = [e for e in self.entries if e.turn or (e.role == "model" and e.text.strip())]
        is_same_turn = bool(spoken and spoken[-1].turn)
        number = (self.caller_turn.number or 0) + (not is_same_turn)
        self.entries.append(HistoryEntry("user", text, turn=number))

    def waiting(self, state: str) -> list[ChatStep]:
        return [step for step in self.last_steps if step.state == state]

    def trim(self) -> None:
        """Drops the oldest entries past the bounds. What is left starts with the user's words."""
        kept, size = 0, 0
        for entry in reversed(self.entries[-MAX_HISTORY_ENTRIES:]):
            size += len(dump_json(entry))
            if kept and size > MAX_HISTORY_BYTES:
                break
            kept += 1
        start = len(self.entries) - kept
        asked = [index for index, entry in enumerate(self.entries) if entry.role == "user"]
        if asked and asked[-1] < start:
            # The history is one long chain of calls, so keep the message that started it.
            self.entries = [self.entries[asked[-1]], *self.entries[start:]]
        elif asked:
            del self.entries[: next(index for index in asked if index >= start)]


def read_history(stored: JsonObject, *, since: float) -> ChatHistory:
    entries = [
        read_record(
            HistoryEntry,
            {**entry, "steps": [read_record(ChatStep, step) for step in entry["steps"]]},
        )
        for entry in stored["entries"]
        if entry["at"] >= since
    ]
    return ChatHistory(entries, stored["options"])
