"""What the server answers, as typed values."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

JsonObject = dict[str, Any]


class OktivoError(Exception):
    """A refusal by the server or, with no `status`, a failure to get its answer."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        errors: dict[str, list[str]] | None = None,
        conversation_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.errors = errors or {}
        # Set when a turn failed in a conversation that can go on.
        self.conversation_id = conversation_id
        # False when the request was refused, or never left.
        self.may_have_run = status is None or not 300 <= status < 500

    @property
    def is_temporary(self) -> bool:
        return self.status is None or self.status == 429 or self.status >= 500


class _Reply(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel)


class CallResult(_Reply):
    success: bool
    outcome: Literal["succeeded", "failed", "unknown", "held", "pending"]
    # What to hand to the model, on failure too.
    result: Any
    error: str | None
    repeated: bool
    attempts: int
    duration_ms: int
    call_id: str
    log_id: str
    confirmation: JsonObject | None = None


class ConversationStart(_Reply):
    # By tool name. None for a look-up that failed or was too slow.
    results: JsonObject
    # A line for the prompt.
    today: str


class ToolCall(_Reply):
    id: str
    name: str
    arguments: JsonObject


class ChatReply(_Reply):
    text: str
    tool_calls: list[ToolCall]
    confirmation: JsonObject | None
    conversation_id: str
