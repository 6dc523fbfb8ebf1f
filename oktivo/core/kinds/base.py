"""What a kind of tool says about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.placeholders import Values

if TYPE_CHECKING:
    from oktivo.core.spec import ToolSpec

Family = Literal["client", "webhook", "mcp"]
# Takes the tool, the call's values, its arguments with the fixed parameters, and its id.
Envelope = Callable[["ToolSpec", Values, JsonObject, str], JsonObject]


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolKind:
    # The type that pages list it under, and how the wizard offers it.
    family: Family
    title: str
    summary: str
    # Shown in an agent's tools in place of the method.
    badge: str = ""
    # What its endpoint must answer, for the wizard to say beforehand: in words, and an example.
    reply_rule: str = ""
    reply_example: str = ""

    # Without one, the caller runs it, or the agent's callback does.
    has_endpoint: bool = True
    # Its address and parameters come from an MCP server, and it is called in a session.
    is_from_server: bool = False
    always_posts: bool = False
    # Builds the JSON body. None leaves the body to the tool's own type and template.
    envelope: Envelope | None = None
    # Whether the envelope holds the end user, who is then part of what makes two calls the same.
    sends_user: bool = False
    is_signed: bool = False

    allows_empty_reply: bool = False
    needs_json_reply: bool = False
    # Takes a 2xx reply's status, its body and the call's id. Raises `CallFailure`.
    check_reply: Callable[[int, Json, str], None] | None = None
    # The key of the reply that holds the result, when that isn't the whole reply.
    result_key: str = ""

    @property
    def has_own_body(self) -> bool:
        return self.envelope is None

    def result_in(self, reply: Json) -> Json:
        return reply.get(self.result_key) if self.result_key and isinstance(reply, dict) else reply
