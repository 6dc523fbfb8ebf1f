"""`Call` is what a route asks for. `Run` is that call's state on its way through `invoke`."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

from agents_app.conversations import ConversationState, conversation_key
from logs_app.entries import Scrubber
from oktivo.core.caller import NOBODY, Caller
from oktivo.core.content import Content
from oktivo.core.http import Header, PreparedRequest, Reply
from oktivo.core.ids import new_id
from oktivo.core.interpreter import NO_BINDINGS, Bindings
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.placeholders import Values
from oktivo.core.raw_json import draft_json
from oktivo.core.redaction import Redactor
from oktivo.core.results import (
    CallFailure,
    CallResult,
    Confirmation,
    Ending,
    NothingSaved,
    failed,
    unknown,
)
from tools_app.runtime.capacity import Owners, owners_of
from tools_app.runtime.heavy_work import HEAVY_BYTES, run_heavy
from tools_app.runtime.process import Runtime
from tools_app.runtime.toolbox import CompiledTool, Toolbox

P = ParamSpec("P")
T = TypeVar("T")

# The source of the look-ups that run when a conversation starts.
START = "start"


@dataclass(slots=True)
class Call:
    tool_name: str
    # As the model gave them: an object, or JSON text that may be malformed.
    arguments: Json = None
    call_id: str = ""
    conversation_id: str = ""
    user: JsonObject = field(default_factory=dict, repr=False)
    variables: JsonObject = field(default_factory=dict)
    # Which route the call came by, for the log.
    # A `test` is never held, limited or taken for a repeat.
    source: str = "api"
    version: int | None = None
    # Whether the route's caller can answer a hold. If not, the organization is alerted.
    can_confirm: bool = True
    # Whether the route can hand a local tool's call back to its caller.
    hands_back: bool = False
    # Whether a chat request chose its own tools, in place of the agent's `availableTools`.
    offered_by_request: bool = False
    # Shared by the calls of one batch.
    request_id: str = ""
    # Numbers identical calls in a batch from 0, so that none is taken for a repeat of another.
    occurrence: int = 0
    # Whether other calls may have the same call id. Some model servers name every call `call_0`.
    shares_id: bool = False
    # If set, these are the saved values, and the conversation's stored state isn't read.
    saved: JsonObject | None = None
    # How many turns the caller has had, and their words in the last one, which are never stored.
    turn: int | None = None
    caller_said: str = field(default="", repr=False)
    # Whether an earlier call of its batch is being read back, so that this one can't run yet.
    follows_read_back: bool = False
    # Whether the route's caller has its own way to wait, so that the call is never pending.
    waits: bool = False

    @property
    def is_test(self) -> bool:
        return self.source == "test"

    @property
    def is_from_model(self) -> bool:
        return self.source not in ("test", START)


@dataclass(slots=True)
class Prepared:
    """What the call will send. `prepare` fills it in, as far as it gets."""

    # After they have been checked and coerced.
    arguments: JsonObject | None = None
    # What placeholders are filled from, by source.
    values: Values = field(default_factory=dict, repr=False)
    request: PreparedRequest | None = None
    # These two are worked out only for a call whose expressions or limits need them.
    caller: Caller = NOBODY
    bindings: Bindings = NO_BINDINGS
    # The line for the caller, if the call may be read back.
    read_back: str = ""


@dataclass(slots=True)
class Delivery:
    """What happened on the wire. `send` and `mcp_sessions` fill it in."""

    attempts: list[JsonObject] = field(default_factory=list)
    # Whether any attempt's request left for the endpoint.
    has_sent: bool = False
    # The last attempt's own headers, such as the idempotency key, and the reply that it got.
    added_headers: tuple[Header, ...] = ()
    status: int | None = None
    content: Content | None = None
    # Whether the write may have taken effect. No later failure clears this.
    may_have_landed: bool = False
    # `may_have_landed`, as it stood before the last attempt.
    was_in_doubt_before: bool = False
    is_endpoint_at_fault: bool = False
    # A write's reply that hadn't come by the deadline, and is still being listened for.
    late_reply: asyncio.Task[Reply] | None = None


class Committed(NamedTuple):
    """What the database held for this call before it was sent. The step that commits sets it."""

    has_log_row: bool = False
    # The keys of the limit that this call was counted towards, for a refund.
    limit_keys: tuple[str, ...] = ()
    # The idempotency key of an identical write that got a 503, which this one reuses.
    inherited_key: str = ""


class Resumed(NamedTuple):
    """What a stored call brings from its first run. `approvals` sets it."""

    # The parts of its log row that this run must not overwrite.
    kept_detail: JsonObject | None = None
    # The `{{now}}` that it was first sent with.
    now: str = ""
    # False when the result goes to a person, so that the model hasn't heard it yet.
    tells_model: bool = True


_NOTHING_COMMITTED = Committed()
_NOT_RESUMED = Resumed()


@dataclass(slots=True)
class Run:
    """One call in progress. Any step may read a part, and each part says which step writes it."""

    runtime: Runtime
    toolbox: Toolbox
    tool: CompiledTool
    call: Call
    log_id: str = field(default_factory=partial(new_id, "log"))
    created_at: datetime = field(default_factory=partial(datetime.now, UTC))
    started: float = field(default_factory=time.monotonic)

    prepared: Prepared = field(default_factory=Prepared)
    committed: Committed = _NOTHING_COMMITTED
    delivery: Delivery = field(default_factory=Delivery)
    resumed: Resumed = _NOT_RESUMED

    # The conversation's state, once a step has read it. The log takes the caller from it.
    stored: ConversationState | None = field(default=None, repr=False)
    # Set by whichever step produces the result: the values for the tool's `saveFields`.
    to_save: JsonObject = field(default_factory=dict)
    # Set by `idempotency` once the call has outlasted `answerAfterMs`.
    is_in_background: bool = False
    # Set by `tracing`: this call's span, as the endpoint and the log are told of it.
    traceparent: str = ""
    # Remarks for the log. Any step may add one.
    notes: list[str] = field(default_factory=list)
    # `log_entry`'s cache: the redactor that it used, the masked arguments and the masked request.
    shown_input: tuple[Redactor, Json, JsonObject] | None = None

    # What `log_entry` last masked the call with, since making it costs a walk of the reply.
    scrubber: Scrubber | None = None

    call_id: str = field(init=False)
    conversation_key: str = field(init=False, default="")
    # The bytes that the call came with. `send` adds those of the reply.
    size: int = field(init=False)
    # `secrets` scrubs values saved for later calls. `redactor` also scrubs logs and results.
    secrets: Redactor = field(init=False)
    redactor: Redactor = field(init=False)

    def __post_init__(self) -> None:
        call = self.call
        self.call_id = call.call_id or self.log_id.replace("log_", "call_")
        self.size = len(draft_json((call.arguments, call.variables, call.user)))
        self.secrets = self.redactor = self.tool.redactor
        if call.user:
            self.learn_secrets(call.user.get("auth_token"))
        if call.conversation_id:
            self.conversation_key = conversation_key(self.toolbox.agent_id, call.conversation_id)

    @property
    def owners(self) -> Owners:
        """Those whose share of the calls in flight this call counts towards."""
        template = self.tool.template
        return owners_of(self.toolbox, template.origin if template else "", self.tool.id)

    @property
    def reads_back(self) -> bool:
        """Whether the tool has a read-back, and the caller's answer to it can be recognised."""
        call = self.call
        return bool(self.tool.spec.read_back and call.conversation_id and call.turn is not None)

    @property
    def needs_approval(self) -> bool:
        """A person approves in place of a caller who can't be asked."""
        spec = self.tool.spec
        return spec.requires_confirmation or bool(spec.read_back and not self.reads_back)

    @property
    def idempotency_key(self) -> str:
        return self.committed.inherited_key or self.log_id

    @property
    def deadline(self) -> float:
        return self.started + self.tool.spec.timeout_ms / 1000

    @property
    def answers_early(self) -> bool:
        """Whether its tool's calls may go on after their answer. A claim then keeps the result."""
        return self.tool.spec.answers_early and self.tool.template is not None

    @property
    def may_be_pending(self) -> bool:
        return self.answers_early and not self.call.waits

    @property
    def answer_by(self) -> float:
        if not self.may_be_pending:
            return self.deadline
        return min(self.deadline, self.started + (self.tool.spec.answer_after_ms or 0) / 1000)

    @property
    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    @property
    def user(self) -> JsonObject:
        user: JsonObject = self.prepared.values.get("user", self.call.user)
        return user

    def traced(self, work: Coroutine[Any, Any, CallResult]) -> Coroutine[Any, Any, CallResult]:
        tracer = self.runtime.tracer
        return tracer.trace(self, work) if tracer else work

    async def compute(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Takes a step whose cost grows with the call's size: on a thread, if need be."""
        if self.size < HEAVY_BYTES:
            return step(*args, **kwargs)
        return await run_heavy(
            self.toolbox.organization_id, self.size, partial(step, *args, **kwargs)
        )

    def learn_secrets(self, *secrets: str | None) -> None:
        """Keeps these out of logs, results and saved values."""
        if any(secrets):
            learned = Redactor(filter(None, secrets))
            self.secrets |= learned
            self.redactor |= learned

    def hide(self, texts: Iterable[str]) -> None:
        """Keeps these out of logs and results, though they may still be saved."""
        self.redactor |= Redactor(texts)

    def fail(self, failure: CallFailure) -> Ending:
        if self.delivery.may_have_landed:
            return unknown(failure)
        if failure.code == "missing_value":
            failure = self._find_unsaved() or failure
        return failed(failure, self.tool.spec.messages.get("failed", ""))

    def _find_unsaved(self) -> NothingSaved | None:
        saved = self.prepared.values.get("saved", {})
        for name in (p.path[0] for p in self.tool.placeholders if p.source == "saved"):
            if saved.get(name) is None:
                others = [
                    tool.spec for tool in self.toolbox.tools.values() if tool is not self.tool
                ]
                return NothingSaved(name, [s.tool_name for s in others if name in s.save_fields])
        return None

    def answer(
        self, ending: Ending, *, repeated: bool = False, confirmation: Confirmation | None = None
    ) -> CallResult:
        attempts = len(self.delivery.attempts)
        return CallResult(
            ending, self.call_id, self.log_id, self.elapsed_ms, attempts, repeated, confirmation
        )
