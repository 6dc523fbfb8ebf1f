"""A call as a door hands it over, and its state on the way through `invoke`."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from oktivo.core.http import Header, PreparedRequest, Reply
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.placeholders import Values
from oktivo.core.redaction import Redactor
from oktivo.core.replies import Content
from oktivo.core.results import CallFailure, CallResult, Ending, NothingSaved, failed, unknown
from tools_app.runtime.compiled import CompiledTool
from tools_app.runtime.process import Runtime
from tools_app.runtime.toolbox import Toolbox


@dataclass(slots=True)
class Call:
    tool_name: str
    # As the model gave them: an object, or JSON text that may be malformed.
    arguments: Json = None
    call_id: str = ""
    conversation_id: str = ""
    user: JsonObject = field(default_factory=dict, repr=False)
    variables: JsonObject = field(default_factory=dict)
    # The door, for the log. A `test` is never held, limited or taken for a repeat.
    source: str = "api"
    version: int | None = None
    # Whether the door's caller can answer a hold. If not, the organization is alerted.
    can_confirm: bool = True
    # Whether the door can hand a local tool's call back to its caller.
    hands_back: bool = False
    # Whether the request's own choice of tools stood in for the agent's, as it may in chat.
    offered_by_request: bool = False
    # The calls of one batch share a request id. Identical ones count up from 0, and are all meant.
    request_id: str = ""
    occurrence: int = 0
    # Whether other calls may have its call id, as where a model's server numbers each call_0.
    shares_id: bool = False
    # Given, it stands in for all that the conversation has stored.
    saved: JsonObject | None = None

    @property
    def is_test(self) -> bool:
        return self.source == "test"


@dataclass(slots=True)
class Run:
    runtime: Runtime
    toolbox: Toolbox
    tool: CompiledTool
    call: Call
    log_id: str = field(default_factory=lambda: new_id("log"))
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    started: float = field(default_factory=time.monotonic)
    conversation_key: str = ""
    # Filled in as the steps go.
    arguments: JsonObject | None = None
    values: Values = field(default_factory=dict, repr=False)
    # For what may never be kept or passed on, and for all that may never be shown.
    secrets: Redactor = field(default_factory=Redactor)
    redactor: Redactor = field(default_factory=Redactor)
    request: PreparedRequest | None = None
    # Headers of ours, such as the idempotency key, as the last attempt sent them.
    added_headers: tuple[Header, ...] = ()
    # The arguments and the request as they were first shown, and what they were scrubbed with.
    shown_input: tuple[Redactor, Json, JsonObject] | None = None
    attempts: list[JsonObject] = field(default_factory=list)
    status: int | None = None
    content: Content | None = None
    to_save: JsonObject = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Once a write may have landed, no later failure clears that.
    may_have_landed: bool = False
    is_endpoint_at_fault: bool = False
    # A write's reply that hadn't come by the deadline, and is still being listened for.
    late_reply: asyncio.Task[Reply] | None = None
    # `may_have_landed`, as it stood before the last attempt.
    was_in_doubt_before: bool = False
    # Whether any attempt's request left for the endpoint.
    has_sent: bool = False
    # The key of the limit that this call has been counted towards.
    counted_under: str = ""
    # Where it isn't the log id.
    inherited_key: str = ""
    # The tool of a call earlier in its batch that is waiting for someone's answer.
    waits_for: str = ""
    # Whether its log row was committed before it was sent.
    has_row: bool = False
    # For a stored call: what stays of its log row, and the `{{now}}` that it was sent with.
    kept_detail: JsonObject = field(default_factory=dict)
    now: str = ""
    # False where the answer goes to a person.
    tells_model: bool = True

    @property
    def call_id(self) -> str:
        return self.call.call_id or self.log_id.replace("log_", "call_")

    @property
    def idempotency_key(self) -> str:
        return self.inherited_key or self.log_id

    @property
    def deadline(self) -> float:
        return self.started + self.tool.spec.timeout_ms / 1000

    @property
    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    @property
    def user(self) -> JsonObject:
        user: JsonObject = self.values.get("user", self.call.user)
        return user

    def learn_secrets(self, *secrets: str | None) -> None:
        if any(secrets):
            learned = Redactor(filter(None, secrets))
            self.secrets |= learned
            self.redactor |= learned

    def fail(self, failure: CallFailure) -> Ending:
        if self.may_have_landed:
            return unknown(failure)
        if failure.code == "missing_value":
            failure = self._find_unsaved() or failure
        return failed(failure, self.tool.spec.messages.get("failed", ""))

    def _find_unsaved(self) -> NothingSaved | None:
        saved = self.values.get("saved", {})
        for name in (p.path[0] for p in self.tool.placeholders if p.source == "saved"):
            if saved.get(name) is None:
                others = [
                    tool.spec for tool in self.toolbox.tools.values() if tool is not self.tool
                ]
                return NothingSaved(name, [s.tool_name for s in others if name in s.save_fields])
        return None

    def answer(
        self, ending: Ending, *, repeated: bool = False, confirmation: JsonObject | None = None
    ) -> CallResult:
        attempts = len(self.attempts)
        return CallResult(
            ending, self.call_id, self.log_id, self.elapsed_ms, attempts, repeated, confirmation
        )
