"""An agent's own fields, and the end user on whose behalf it calls."""

import zoneinfo
from datetime import datetime
from functools import cache
from typing import Annotated, ClassVar, Literal

import phonenumbers
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, StringConstraints

from oktivo.core.api_model import ApiModel, ForeignId, Line, Name, Paragraph, Url
from oktivo.core.field_roles import FieldRole, Label
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.rule_fields import MAX_RULES, AgentRule
from oktivo.core.spec import Schema, SlotName
from oktivo.core.speech import Region
from oktivo.core.transfer_numbers import tidy_number

Provider = Literal["openai", "anthropic", "gemini"]

PROVIDER_URLS: dict[Provider, str] = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}


@cache
def time_zones() -> dict[str, str]:
    """Each zone's name, by its lower-case spelling."""
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def _check_time_zone(name: str) -> str:
    if name != "UTC" and name.lower() not in time_zones():
        raise ValueError("Use an IANA time zone, such as Europe/London")
    return name if name == "UTC" else time_zones()[name.lower()]


def _check_country(code: str) -> str:
    if code and code.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise ValueError("Use a country's two-letter ISO 3166 code, such as US or GB")
    return code.upper()


def _check_currency(code: str) -> str:
    if not code:
        return code
    from babel.numbers import is_currency

    if not is_currency(code.upper()):
        raise ValueError("Use a currency's three-letter ISO 4217 code, such as USD or EUR")
    return code.upper()


def _split_names(names: object) -> object:
    if not isinstance(names, str):
        return names
    return [name.strip() for name in names.split(",") if name.strip()] or None


def _drop_unbound(bindings: object) -> object:
    if not isinstance(bindings, dict):
        return {} if bindings is None else bindings
    return {slot: chosen for slot, chosen in sorted(bindings.items()) if chosen not in (None, "")}


SlotBindings = Annotated[
    dict[SlotName, Name], Field(max_length=100), BeforeValidator(_drop_unbound)
]
TimeZone = Annotated[Line, AfterValidator(_check_time_zone)]
# None leaves an agent all its tools, and an empty list leaves it none.
ToolNames = Annotated[
    Annotated[tuple[Name, ...], Field(max_length=1024)] | None, BeforeValidator(_split_names)
]
Instructions = Annotated[str, StringConstraints(max_length=200_000)]
Temperature = Annotated[float, Field(ge=0, le=2)]


class ModelChoice(ApiModel):
    provider: Provider = "openai"
    name: Name
    base_url: Url = ""
    connection_id: Name | None = None
    temperature: Temperature | None = None

    @property
    def url(self) -> str:
        return self.base_url or PROVIDER_URLS[self.provider]


class Transfer(ApiModel):
    name: Name
    number: Annotated[Name, AfterValidator(tidy_number)]
    digit: Annotated[ForeignId, StringConstraints(pattern=r"^[0-9*#]?$")] | None = None
    when: Paragraph = ""


class LocalTool(ApiModel):
    """A tool that the caller of chat runs itself."""

    KIND: ClassVar = "local"

    name: Name
    description: Paragraph = ""
    parameters: Schema | None = None

    def to_tool_fields(self) -> JsonObject:
        anything = {"type": "object", "additionalProperties": True}
        return {
            "toolName": self.name,
            "toolDescription": self.description or self.name,
            "kind": self.KIND,
            "parameterSchema": anything if self.parameters is None else self.parameters,
        }


class AgentSpec(ApiModel):
    name: Annotated[Name, FieldRole.LIVE, FieldRole.NOT_ABOUT_TOOLS]
    description: Annotated[Paragraph, FieldRole.LIVE, FieldRole.NOT_ABOUT_TOOLS] = ""
    instructions: Annotated[Instructions, FieldRole.NOT_ABOUT_TOOLS] = ""
    variables: JsonObject = {}
    time_zone: TimeZone = "UTC"
    language: Line = ""
    country: Annotated[Line, AfterValidator(_check_country)] = Field(
        default="", description="ISO 3166. A phone number with no country code is read as from here"
    )
    currency: Annotated[Line, AfterValidator(_check_currency)] = Field(
        default="", description="ISO 4217. Amounts are read and said in it"
    )
    voice: Annotated[Line | JsonObject, FieldRole.NOT_ABOUT_TOOLS] = ""
    model: Annotated[ModelChoice | None, FieldRole.LIVE, FieldRole.NOT_ABOUT_TOOLS] = None
    connections: Annotated[SlotBindings, FieldRole.LIVE] = Field(
        default={}, description="The id of the connection that fills each slot"
    )
    allow_tool_use: bool = True
    available_tools: ToolNames = None
    on_start: Annotated[
        tuple[Name, ...],
        BeforeValidator(lambda names: _split_names(names) or ()),
        Label("Look-ups at the start"),
    ] = Field(default=(), max_length=20, description="Reads that run when a conversation starts")
    tool_callback_url: Annotated[Url, FieldRole.LIVE] = ""
    transfers: Annotated[tuple[Transfer, ...], FieldRole.NOT_ABOUT_TOOLS] = Field(
        default=(), max_length=100
    )
    requires: Annotated[tuple[AgentRule, ...], Label("Rules")] = Field(
        default=(), max_length=MAX_RULES, description="Judged before any of its tools runs"
    )

    @property
    def named_tools(self) -> set[str]:
        """The tools that its fields refer to by name."""
        exempt = (name for rule in self.requires for name in rule.exempt)
        return {*(self.available_tools or ()), *self.on_start, *exempt}

    def region(self, now: datetime | None = None, caller_number: str = "") -> Region:
        return Region(
            self.time_zone, self.language, self.country, self.currency, caller_number, now
        )

    def offers(self, tool_name: str) -> bool:
        narrowed = self.available_tools
        return self.allow_tool_use and (narrowed is None or tool_name in narrowed)


class EndUser(ApiModel):
    id: ForeignId | None = None
    name: str | None = None
    email: str | None = None
    role: str | None = None
    company: str | None = None
    auth_token: str | None = Field(
        default=None,
        repr=False,
        validation_alias=AliasChoices("auth_token", "authToken"),
        serialization_alias="auth_token",
    )
    data: JsonObject | None = None


class Context(ApiModel):
    """What the agent server knows and the model must not choose."""

    user: EndUser | None = None
    variables: JsonObject | None = None

    @property
    def user_fields(self) -> JsonObject:
        return self.user.model_dump(exclude_none=True) if self.user else {}
