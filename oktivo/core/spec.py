"""A tool's fields, written once. Rules that span fields are in `checks`."""

import hashlib
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    model_validator,
)

from oktivo.core.api_model import NUMBERS_AS_TEXT, ApiModel, Line, Name, Paragraph, Url
from oktivo.core.errors import Invalid
from oktivo.core.field_roles import FieldRole, Label, fields_with
from oktivo.core.fingerprints import counted_fields
from oktivo.core.http import HEADER_NAME, Method
from oktivo.core.jsonvalue import Json, JsonObject, dump_json, parse_json
from oktivo.core.kinds import KINDS, traits_of
from oktivo.core.kinds.base import ToolKind
from oktivo.core.rule_fields import MAX_RULES, CallerLimit, Expression, Rule

if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[tuple(KINDS)]
BodyType = Literal["json", "form", "multipart", "raw", "none"]
Effect = Literal["read", "write", "idempotent_write"]
QueryStyle = Literal["repeat", "comma", "space", "pipe", "brackets", "keys"]

# POST is left out, since a POST may only be a search.
WRITE_METHODS = ("PUT", "PATCH", "DELETE")

# Stands for the base URL that an agent's connection will give. The name can never resolve.
SLOT_ORIGIN = "https://slot.invalid"

# The longest that a caller is kept waiting. A tool that answers early may run on after that.
LONGEST_WAIT_MS = 30_000
LONGEST_RUN_MS = 300_000

_PROSE_KEYWORDS = ("description", "title", "examples")


def _check_tool_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise ValueError("Use snake_case, such as lookup_order, with 64 characters at most")
    return name


def _check_slot_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise ValueError("Name the slot in lower case, such as pms, with 40 characters at most")
    return name


def _read_schema(schema: object) -> object:
    if not isinstance(schema, str):
        return schema
    try:
        return parse_json(schema.strip() or "{}")
    except Invalid as error:
        raise ValueError(error.message) from None


def _upper(method: object) -> object:
    return method.strip().upper() if isinstance(method, str) else method


ToolName = Annotated[Name, AfterValidator(_check_tool_name)]
SlotName = Annotated[Name, AfterValidator(_check_slot_name)]
Schema = Annotated[JsonObject, BeforeValidator(_read_schema)]
HeaderName = Annotated[str, StringConstraints(pattern=f"^{HEADER_NAME.pattern}$")]


class HeaderRow(ApiModel):
    key: Name
    value: Annotated[str, NUMBERS_AS_TEXT] = ""
    enabled: bool = True


class QueryRow(HeaderRow):
    style: QueryStyle = "repeat"


class RemoteTool(ApiModel):
    """Which tool of which MCP server this is."""

    server_id: Name
    name: str = Field(min_length=1, max_length=1000, description="Its name on the server")
    parameter_names: dict[str, str] = Field(
        default={}, description="The server's name for each parameter that has another here"
    )
    header_params: dict[HeaderName, tuple[str, ...]] = Field(
        default={},
        description="For each Mcp-Param header, the path of the argument that it repeats",
    )


Message = Literal["start", "delayed", "failed"]


class ToolSpec(ApiModel):
    """Everything about a tool but its owner and its credentials."""

    tool_name: Annotated[ToolName, FieldRole.SEARCHED, Label("Name")]
    tool_description: Annotated[
        Paragraph, Field(min_length=1), FieldRole.SEARCHED, Label("Description")
    ]
    display_name: Annotated[Line, FieldRole.SEARCHED] = ""
    parameter_schema: Annotated[Schema, Label("Parameters")] = {
        "type": "object",
        "properties": {},
        "required": [],
    }
    strict: bool = False
    kind: Annotated[Kind, FieldRole.SENT] = "request"
    mcp: Annotated[RemoteTool | None, FieldRole.SENT] = None
    method: Annotated[Method, BeforeValidator(_upper), FieldRole.SENT] = "POST"
    base_url: Annotated[
        Url,
        FieldRole.SENT,
        FieldRole.TEMPLATE,
        FieldRole.SEARCHED,
        FieldRole.NEEDS_ENDPOINT,
        Label("Base URL"),
    ] = ""
    path: Annotated[
        Url, FieldRole.SENT, FieldRole.TEMPLATE, FieldRole.SEARCHED, FieldRole.NEEDS_ENDPOINT
    ] = ""
    connection_slot: Annotated[
        SlotName | None,
        BeforeValidator(lambda name: None if name == "" else name),
        FieldRole.SENT,
        FieldRole.NEEDS_ENDPOINT,
    ] = Field(default=None, description="Each agent's `connections` says what fills it")
    query: Annotated[
        tuple[QueryRow, ...],
        FieldRole.SENT,
        FieldRole.TEMPLATE,
        FieldRole.NEEDS_ENDPOINT,
        FieldRole.RESET_BY_PASTE,
    ] = Field(default=(), max_length=200)
    headers: Annotated[
        tuple[HeaderRow, ...], FieldRole.SENT, FieldRole.TEMPLATE, FieldRole.NEEDS_ENDPOINT
    ] = Field(default=(), max_length=100)
    body_type: Annotated[BodyType, FieldRole.SENT] = "json"
    body_template: Annotated[str, FieldRole.SENT, FieldRole.TEMPLATE, FieldRole.NEEDS_ENDPOINT] = ""
    fixed_params: Annotated[
        JsonObject,
        FieldRole.SENT,
        FieldRole.TEMPLATE,
        FieldRole.RESET_BY_PASTE,
        Label("Fixed parameters"),
    ] = {}
    send_null: Annotated[tuple[Name, ...], FieldRole.SENT, FieldRole.RESET_BY_PASTE] = ()
    omit_empty_body: Annotated[bool, FieldRole.SENT, FieldRole.RESET_BY_PASTE] = Field(
        default=False, description="Sends no body when a call leaves all its fields out"
    )
    effect: Effect = "write"
    timeout_ms: Annotated[int, Label("Timeout (ms)")] = Field(
        default=10_000, ge=1000, le=LONGEST_RUN_MS, description="Over 30000 needs `answerAfterMs`"
    )
    answer_after_ms: Annotated[int | None, Label("Carry on after (ms)")] = Field(
        default=None,
        ge=0,
        le=LONGEST_WAIT_MS,
        description="A call that hasn't ended by then answers `pending`, and goes on",
    )
    retry_on_failure: bool = False
    max_retries: int = Field(default=0, ge=0, le=5)
    response_fields: Annotated[
        dict[Name, Expression], FieldRole.EXPRESSION, FieldRole.RESET_BY_PASTE
    ] = Field(default={}, max_length=100)
    required_fields: Annotated[tuple[Name, ...], FieldRole.RESET_BY_PASTE] = ()
    save_fields: Annotated[
        dict[Name, Expression], FieldRole.EXPRESSION, FieldRole.RESET_BY_PASTE
    ] = Field(default={}, max_length=100)
    fail_when: Annotated[Expression, FieldRole.EXPRESSION, FieldRole.RESET_BY_PASTE] = ""
    requires: Annotated[tuple[Rule, ...], FieldRole.EXPRESSION, Label("Rules")] = Field(
        default=(), max_length=MAX_RULES, description="Judged before anything is sent or held"
    )
    reply_requires: Annotated[
        tuple[Rule, ...], FieldRole.EXPRESSION, Label("Rules for the reply")
    ] = Field(default=(), max_length=MAX_RULES, description="Judged before a read's reply is used")
    sensitive_params: Annotated[
        tuple[Name, ...], FieldRole.RESET_BY_PASTE, Label("Sensitive parameters")
    ] = ()
    auto_mask: Annotated[bool, Label("Mask cards and passwords")] = Field(
        default=True, description="Also masks card numbers, passwords and tokens in the log"
    )
    log_bodies: bool = True
    requires_confirmation: bool = False
    read_back: Annotated[Paragraph, FieldRole.TEMPLATE, Label("Read-back")] = Field(
        default="", description="A line that the caller must hear, and answer, before a call runs"
    )
    repeat_window_ms: Annotated[int, Label("Repeat window (ms)")] = Field(
        default=30_000, ge=0, le=86_400_000
    )
    max_calls_per_conversation: int | None = Field(default=None, ge=1, le=1_000_000)
    max_calls_per_caller: CallerLimit | None = None
    messages: dict[Message, Paragraph] = {}
    mock: Annotated[bool, FieldRole.RESET_BY_PASTE] = False
    mock_response: Json = None
    hidden: bool = Field(
        default=False, description="Kept from the model. Only a start or a test runs it"
    )
    parent_tool_id: Annotated[Name | None, Label("Parent tool")] = None
    is_active: Annotated[bool, Label("Active")] = True

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, fields: Any) -> Any:
        return {**implied_defaults(fields), **fields} if isinstance(fields, dict) else fields

    @property
    def parameters(self) -> JsonObject:
        parameters: JsonObject = self.parameter_schema.get("properties", {})
        return parameters

    @property
    def traits(self) -> ToolKind:
        return KINDS[self.kind]

    @property
    def remote(self) -> RemoteTool:
        if self.mcp is None:
            raise Invalid.about("mcp", "Register the server at /mcp-servers, and pick this tool")
        return self.mcp

    @property
    def title(self) -> str:
        return self.display_name or self.tool_name

    @property
    def full_url(self) -> str:
        if self.connection_slot and not self.base_url:
            return self.path
        if not self.path or not self.base_url:
            return self.base_url
        if self.path.startswith("?"):
            return self.base_url + self.path
        return f"{self.base_url.rstrip('/')}/{self.path.removeprefix('/')}"

    @property
    def sends(self) -> bool:
        """Whether a call reaches an endpoint of the tool's own."""
        return self.traits.has_endpoint and not self.mock

    @property
    def uses_slot(self) -> bool:
        return self.sends and bool(self.connection_slot)

    @property
    def has_request(self) -> bool:
        return bool(self.base_url or self.connection_slot)

    @property
    def answers_early(self) -> bool:
        return self.answer_after_ms is not None

    @property
    def start_obstacle(self) -> str:
        """Why it can't run at a conversation's start, if it can't."""
        if self.effect != "read":
            return "it makes changes"
        if self.parameter_schema.get("required"):
            return "it needs an argument"
        if self.requires_confirmation or self.read_back:
            return "it waits for a person's answer"
        return ""

    def addressed(self) -> Self:
        """With a stand-in for a base URL that its slot has yet to give, for checks and previews."""
        is_open = self.connection_slot and not self.base_url
        return self.model_copy(update={"base_url": SLOT_ORIGIN}) if is_open else self

    @property
    def may_change_things(self) -> bool:
        """Whether a person is asked before a test. A DELETE marked as a read still deletes."""
        return self.sends and (self.effect != "read" or method_of(self.to_json()) in WRITE_METHODS)

    def changed(self, changes: JsonObject) -> JsonObject:
        """Applies `changes` to these fields. A default follows the field that implied it.

        The effect never weakens unless `changes` says so, and a new method other than GET makes the
        tool a write.
        """
        fields = self.to_json()
        implied = implied_defaults(fields)
        kept = {name: value for name, value in fields.items() if implied.get(name, ...) != value}
        is_reopened = method_of(fields | changes) not in ("GET", method_of(fields))
        return {**kept, "effect": "write" if is_reopened else self.effect, **changes}

    def sends_the_same_as(self, other: Self) -> bool:
        return self.request_fingerprint() == other.request_fingerprint()

    def request_fingerprint(self) -> str:
        sent = fields_with(type(self), FieldRole.SENT)
        request = {name: value for name, value in counted_fields(self).items() if name in sent}
        return hashlib.sha256(dump_json([request, _bare(self.parameter_schema)])).hexdigest()


TEMPLATE_FIELDS = fields_with(ToolSpec, FieldRole.TEMPLATE)
EXPRESSION_FIELDS = fields_with(ToolSpec, FieldRole.EXPRESSION)


def method_of(fields: JsonObject) -> Json:
    """The method that a tool with these fields is sent with."""
    return "POST" if traits_of(fields.get("kind")).always_posts else _upper(fields.get("method"))


def implied_defaults(fields: JsonObject) -> JsonObject:
    method = method_of(fields)
    return {
        "bodyType": "none" if method in ("GET", "DELETE") else "json",
        "effect": "read" if method == "GET" else "write",
        "maxRetries": 2 if fields.get("retryOnFailure") is True else 0,
    }


def _bare(schema: Json) -> Json:
    """A schema without its prose, which changes nothing on the wire."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _bare(value)
        for key, value in sorted(schema.items())
        if key not in _PROSE_KEYWORDS or isinstance(value, dict)
    }
