"""How a call ends, and what the model is told about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, NotRequired

from pydantic import Field, with_config
from typing_extensions import TypedDict

from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.raw_json import parsed

Outcome = Literal["succeeded", "failed", "unknown", "held"]
# A pending call goes on after its answer. The log has only how it ends.
CallOutcome = Literal[Outcome, "pending"]
ErrorCode = Literal[
    "invalid_arguments",
    "http_status_error",
    "declared_failure",
    "confirmation_required",
    "read_back_required",
    "declined",
    "confirmation_expired",
    "call_limit_reached",
    "rule_not_met",
    "possible_repeat",
    "earlier_call_waiting",
    "still_running",
    "timeout",
    "connection_failed",
    "blocked_url",
    "circuit_open",
    "invalid_json_response",
    "invalid_function_response",
    "response_field_missing",
    "response_too_large",
    "integration_unavailable",
    "missing_value",
    "channel_not_supported",
    "tool_not_found",
    "internal_error",
]

# The model is told to make these calls again later, so they don't count as failures.
PUT_OFF: tuple[ErrorCode, ...] = ("possible_repeat", "earlier_call_waiting", "read_back_required")

_REFUSED_BY_US = ("declined", "confirmation_expired", "call_limit_reached", "earlier_call_waiting")
_UNAVAILABLE = "This tool is temporarily unavailable."
_BLOCKED = "This tool is misconfigured, and was blocked for safety."
_UNKNOWN = (
    "The request was sent, but its outcome is unknown: it may have happened. Do not try again, "
    "and promise nothing. Say that it could not be confirmed and that someone will check."
)
_ALREADY_DONE = "This was already done, and was not done again. This is the first result."
_DONE_EARLIER = (
    "Nothing was done now, because exactly this was done earlier in the conversation. Tell the "
    "caller, and ask what they want. Make the same call again, after they have answered, only if "
    "they want a second one or a later action undid the first."
)
_READ_BACK = (
    "Nothing has been done yet. Say the line in `say` to the caller, word for word, and wait for "
    "their answer. If they agree, make exactly the same call again. If they correct something, "
    "call again with the correction."
)
_READ_BACK_OF_REPEAT = (
    "Exactly this was done earlier in the conversation: tell the caller that first. They must want "
    "a second one, unless a later action undid the first."
)
_STILL_RUNNING = (
    "This has begun, and is still running. Tell the caller that it is under way, and don't say "
    "that it is done or that it failed."
)
_ASK_AGAIN = "If its result hasn't reached you when you need it, make exactly the same call again."
_DO_NOT_ASK_AGAIN = "Do not make the call again: that would start it a second time."

AWAITING_APPROVAL: JsonObject = {
    "error": "AWAITING_APPROVAL",
    "message": "Nothing has been done yet. A person must approve this action first.",
}


class CallFailure(Exception):
    """Ends a call. Whatever it carries from the endpoint has been scrubbed of secrets."""

    def __init__(
        self,
        code: ErrorCode,
        detail: str,
        *,
        status: int | None = None,
        explanation: Json = None,
        problems: dict[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.status = status
        self.explanation = explanation
        self.problems = problems or {}

    @property
    def is_refusal(self) -> bool:
        """Whether the endpoint worked, though the call failed."""
        if self.code == "http_status_error" and self.status:
            return 400 <= self.status < 500 and self.status not in (401, 408, 429)
        return self.code in ("declared_failure", "rule_not_met")


class NothingSaved(CallFailure):
    """The call needs a value that another tool saves. That is a step to take, not an outage."""

    def __init__(self, name: str, savers: Sequence[str]) -> None:
        advice = f" Call {' or '.join(savers)} first, then try again." if savers else ""
        detail = f"Nothing was done: this needs {name}, which no earlier call has saved.{advice}"
        super().__init__("missing_value", detail)


class RuleNotMet(CallFailure):
    """The log gets the rule. The model gets only `otherwise`."""

    def __init__(self, rule: str, otherwise: str) -> None:
        super().__init__("rule_not_met", f"This rule wasn't met: {rule}")
        self.otherwise = otherwise


def invalid_arguments(problems: dict[str, str]) -> CallFailure:
    detail = "; ".join(f"{field}: {problem}" for field, problem in problems.items())
    return CallFailure("invalid_arguments", detail, problems=problems)


class Ending(NamedTuple):
    outcome: CallOutcome
    # The result, which may still be `RawJson`.
    told: Json
    error: ErrorCode | None = None
    # The cause in a sentence, for the log.
    detail: str = ""

    @property
    def result(self) -> Json:
        return parsed(self.told)


def failed(failure: CallFailure, failed_line: str = "") -> Ending:
    return Ending("failed", _tell_model(failure, failed_line), failure.code, failure.detail)


def unknown(failure: CallFailure) -> Ending:
    result = {"error": "OUTCOME_UNKNOWN", "message": _UNKNOWN, "detail": failure.detail}
    return Ending("unknown", result, failure.code, failure.detail)


def still_running(*, can_join: bool | None = None) -> Ending:
    """`can_join` is whether an identical call would join this one, if that is known."""
    advice = "" if can_join is None else _ASK_AGAIN if can_join else _DO_NOT_ASK_AGAIN
    told = {"error": "STILL_RUNNING", "message": f"{_STILL_RUNNING} {advice}".rstrip()}
    return Ending("pending", told, "still_running", "It was still running when it was answered.")


def mark_already_done(result: Json) -> JsonObject:
    fields = result if isinstance(result, dict) else {"result": result}
    # The mark comes first, where no platform's cut can reach it, and wins over a field of its name.
    mark = {"alreadyDone": _ALREADY_DONE}
    return {**mark, **fields, **mark}


def done_earlier(result: Json, seconds_ago: int, since: Sequence[tuple[str, int]]) -> Ending:
    """`since` has each later write's tool, and its age in seconds."""
    told = {
        "error": "DONE_EARLIER",
        "message": _DONE_EARLIER,
        "secondsAgo": seconds_ago,
        "writesSince": [{"toolName": name, "secondsAgo": age} for name, age in since],
        "earlierResult": result,
    }
    detail = "The same write succeeded earlier, so the agent was told to ask the caller first."
    return Ending("failed", told, "possible_repeat", detail)


def ask_to_read_back(line: str, repeat: Ending | None = None) -> Ending:
    """`repeat` is from `done_earlier`. Its question is asked with the line, and not twice."""
    told = {"error": "READ_BACK", "say": line, "message": _READ_BACK}
    if repeat:
        told = {**repeat.result, **told, "message": f"{_READ_BACK} {_READ_BACK_OF_REPEAT}"}
    detail = "Nothing was sent. The agent was told to check the details with the caller first."
    return Ending("held", told, "read_back_required", detail)


# These two are dictionaries, since a caller would wait longer for a model.
@with_config(extra="forbid")
class Confirmation(TypedDict):
    id: str
    name: str
    displayName: str
    input: JsonObject
    expiresAt: datetime


@with_config(extra="forbid")
class CallReply(TypedDict):
    success: bool
    outcome: CallOutcome
    result: Annotated[Json, Field(description="What to hand to the model, on failure too")]
    error: ErrorCode | None
    repeated: bool
    attempts: int
    durationMs: int
    callId: str
    logId: str
    confirmation: NotRequired[Confirmation | None]


@dataclass(slots=True)
class CallResult:
    ending: Ending
    call_id: str
    log_id: str
    duration_ms: int
    attempts: int = 0
    repeated: bool = False
    confirmation: Confirmation | None = None

    @property
    def success(self) -> bool:
        return self.ending.outcome == "succeeded"

    @property
    def result(self) -> Json:
        """What to hand to the model, on failure too."""
        return self.ending.result

    def to_json(self, *, may_be_raw: bool = False) -> CallReply:
        fields: CallReply = {
            "success": self.success,
            "outcome": self.ending.outcome,
            "result": self.ending.told if may_be_raw else self.ending.result,
            "error": self.ending.error,
            "repeated": self.repeated,
            "attempts": self.attempts,
            "durationMs": self.duration_ms,
            "callId": self.call_id,
            "logId": self.log_id,
        }
        if self.confirmation:
            fields["confirmation"] = self.confirmation
        return fields


def _tell_model(failure: CallFailure, failed_line: str) -> JsonObject:
    if failure.code == "invalid_arguments":
        message = "Nothing was done. Correct these arguments, asking the caller if need be."
        return {"error": "INVALID_ARGUMENTS", "message": message, "fields": failure.problems}
    if isinstance(failure, RuleNotMet):
        return {"error": "TOOL_REFUSED", "message": failure.otherwise}
    if failure.code in _REFUSED_BY_US or isinstance(failure, NothingSaved):
        return {"error": "TOOL_REFUSED", "message": failure.detail}
    if failure.is_refusal:
        return {
            "error": "TOOL_REFUSED",
            "message": "The request was refused.",
            "status": failure.status,
            "response": failure.explanation,
        }
    message = failed_line or (_BLOCKED if failure.code == "blocked_url" else _UNAVAILABLE)
    return {"error": "TOOL_UNAVAILABLE", "message": message, "detail": failure.detail}
