"""Vapi's server messages, and its function tools."""

import math
import re

from pydantic import AliasChoices, AliasPath, Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import (
    CalledName,
    ForeignModel,
    ModelCall,
    describe_function,
    result_text,
)
from oktivo.core.formats.platforms import KEY_HEADERS, bare_root, platform_timeout_ms
from oktivo.core.formats.schemas import (
    COMMON_FORMATS,
    declared_types,
    inline_refs,
    keep_keywords,
    merge,
)
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.limits import MAX_CALLS_PER_BATCH
from oktivo.core.results import CallResult
from oktivo.core.spec import Message, ToolSpec

_MESSAGE_TYPES: dict[Message, str] = {
    "start": "request-start",
    "delayed": "request-response-delayed",
    "failed": "request-failed",
}
_ACCEPTED = frozenset(
    {"type", "items", "properties", "required", "description", "title", "pattern", "format"}
)
_LET_THE_MODEL_SPEAK = {
    "type": "request-failed",
    "role": "system",
    "content": "Answer the caller from what the tool's error says.",
}


class VapiToolCall(ModelCall):
    """Vapi's SDK nests a call under `function`. Its guides show two flat forms."""

    id: ForeignId
    name: CalledName = Field(validation_alias=AliasChoices(AliasPath("function", "name"), "name"))
    arguments: Json = Field(
        default=None,
        validation_alias=AliasChoices(
            AliasPath("function", "arguments"), "arguments", "parameters"
        ),
    )


class ToolCallsMessage(ForeignModel):
    calls: list[VapiToolCall] = Field(
        validation_alias="toolCallList", max_length=MAX_CALLS_PER_BATCH
    )
    call_id: ForeignId | None = Field(default=None, validation_alias=AliasPath("call", "id"))
    session_id: ForeignId | None = Field(
        default=None, validation_alias=AliasPath("chat", "sessionId")
    )
    chat_id: ForeignId | None = Field(default=None, validation_alias=AliasPath("chat", "id"))
    caller_number: ForeignId | None = Field(
        default=None,
        validation_alias=AliasChoices(
            AliasPath("call", "customer", "number"), AliasPath("customer", "number")
        ),
    )
    transcript: Json = Field(
        default=None, repr=False, validation_alias=AliasPath("artifact", "messages")
    )

    @property
    def conversation_id(self) -> str | None:
        """Each turn of a chat has an id of its own, and only its session joins them."""
        return self.call_id or self.session_id or self.chat_id


class ServerMessage(ForeignModel):
    message: JsonObject


def define(spec: ToolSpec, url: str) -> JsonObject:
    parameters = bare_root(_simplify(inline_refs(spec.parameter_schema)))
    seconds = math.ceil(platform_timeout_ms(spec) / 1000)
    return {
        "type": "function",
        "function": describe_function(spec, "parameters", parameters),
        "server": {"url": url, "timeoutSeconds": seconds, "headers": KEY_HEADERS},
        "messages": [
            {"type": kind, "content": line}
            for moment, kind in _MESSAGE_TYPES.items()
            if (line := spec.messages.get(moment))
        ],
    }


def answer(call: ModelCall, result: CallResult) -> JsonObject:
    line = re.sub(r"[\r\n]+", " ", result_text(result))
    named = {"toolCallId": call.id, "name": call.name}
    if result.success:
        return {**named, "result": line}
    if result.result["error"] == "TOOL_UNAVAILABLE":
        return {**named, "error": line}
    # Vapi would say the tool's `failed` line, which is untrue of a hold or an unknown outcome.
    return {**named, "error": line, "message": _LET_THE_MODEL_SPEAK}


def _simplify(written: Json) -> JsonObject:
    """One type for each value, and an enum only of strings: Vapi's schemas can say no more."""
    schema = _flatten(written)
    types = [name for name in declared_types(schema) if name != "null"]
    schema["type"] = types[0] if types else "string"
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema:
        schema["enum"] = [value for value in schema["enum"] if value is not None]
    is_of_strings = all(isinstance(value, str) for value in schema.get("enum", ()))
    accepted = _ACCEPTED | {"enum"} if is_of_strings else _ACCEPTED
    schema = keep_keywords(schema, accepted, COMMON_FORMATS)
    if schema["type"] == "array" or "items" in schema:
        schema["items"] = _simplify(schema.get("items"))
    if "properties" in schema:
        properties = schema["properties"].items()
        schema["properties"] = {name: _simplify(child) for name, child in properties}
    return schema


def _flatten(written: Json) -> JsonObject:
    """Removes a schema's branches. Of alternatives, it keeps those of the first one's type."""
    schema = dict(written) if isinstance(written, dict) else {}
    for part in schema.pop("allOf", ()):
        schema = merge(_flatten(part), schema)
    branches = map(_flatten, [*schema.pop("anyOf", ()), *schema.pop("oneOf", ())])
    choices = [branch for branch in branches if declared_types(branch) != ["null"]]
    alike = [each for each in choices if declared_types(each) == declared_types(choices[0])]
    return merge(_widen(alike), schema) if alike else schema


def _widen(choices: list[JsonObject]) -> JsonObject:
    """What the choices agree on, with the properties and listed values of them all."""
    first = choices[0]
    shared = {
        key: value for key, value in first.items() if all(c.get(key) == value for c in choices)
    }
    listed = [[each["const"]] if "const" in each else each.get("enum") for each in choices]
    if all(listed):
        shared["enum"] = [value for values in listed for value in values or ()]
    named: dict[str, list[JsonObject]] = {}
    for choice in choices:
        for name, child in choice.get("properties", {}).items():
            named.setdefault(name, []).append(child)
    if named:
        shared["properties"] = {name: {"anyOf": found} for name, found in named.items()}
    if items := [choice["items"] for choice in choices if "items" in choice]:
        shared["items"] = {"anyOf": items}
    return {**shared, "type": declared_types(first)}
