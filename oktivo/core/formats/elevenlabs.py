"""ElevenLabs' webhook tools, and the request with which it starts a conversation."""

import math
from collections.abc import Collection

from pydantic import ConfigDict, Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import ForeignModel, describe_function
from oktivo.core.formats.platforms import KEY_HEADERS, platform_timeout_ms, waiting_url
from oktivo.core.formats.simple_schemas import SchemaDialect, simple_schema
from oktivo.core.jsonvalue import Json, JsonObject, parse_if_json
from oktivo.core.spec import ToolSpec
from oktivo.core.turns import CallerTurn, read_transcript

_DIALECT = SchemaDialect(frozenset(), frozenset(), takes_free_form_objects=False)
_LONGEST_TIMEOUT_SECONDS = 300
_CONVERSATION, _CALLER = "system__conversation_id", "system__caller_id"
_HISTORY = "system__conversation_history"


class ToolRequest(ForeignModel):
    """The tool's arguments, beside the values that ElevenLabs fills in and the model can't."""

    model_config = ConfigDict(extra="allow")

    conversation_id: ForeignId | None = Field(default=None, validation_alias=_CONVERSATION)
    caller_number: ForeignId | None = Field(default=None, validation_alias=_CALLER)
    history: Json = Field(default=None, repr=False, validation_alias=_HISTORY)

    @property
    def turn(self) -> CallerTurn:
        history = parse_if_json(self.history)
        entries = history.get("entries") if isinstance(history, dict) else history
        return read_transcript(entries, "message")


class StartRequest(ForeignModel):
    caller_id: ForeignId | None = None
    conversation_id: ForeignId | None = None


def arguments_in(body: JsonObject) -> JsonObject:
    return {k: v for k, v in body.items() if k not in (_CONVERSATION, _CALLER, _HISTORY)}


def export(specs: Collection[ToolSpec], url: str) -> list[JsonObject]:
    return [{"tool_config": _define(spec, url)} for spec in specs]


def answer_start(variables: JsonObject) -> JsonObject:
    return {"type": "conversation_initiation_client_data", "dynamic_variables": variables}


def _define(spec: ToolSpec, url: str) -> JsonObject:
    described = describe_function(
        spec, "parameters", simple_schema(spec.parameter_schema, _DIALECT)
    )
    body = _fit(described.pop("parameters"), "The tool's arguments")
    # The transcript grows with the call, so only a tool that makes use of turns gets it.
    needs_turns = spec.read_back or spec.effect == "write"
    for name in (_CONVERSATION, _CALLER, *([_HISTORY] if needs_turns else [])):
        body["properties"][name] = {"type": "string", "dynamic_variable": name}
    seconds = math.ceil(platform_timeout_ms(spec) / 1000)
    return {
        "type": "webhook",
        **described,
        "response_timeout_secs": min(seconds, _LONGEST_TIMEOUT_SECONDS),
        "execution_mode": "async" if spec.answers_early else "immediate",
        "pre_tool_speech": "force" if spec.messages.get("start") else "auto",
        "api_schema": {
            "url": waiting_url(f"{url}/{spec.tool_name}", spec),
            "method": "POST",
            "request_headers": KEY_HEADERS,
            "request_body_schema": body,
        },
    }


def _fit(schema: JsonObject, name: str) -> JsonObject:
    """ElevenLabs takes few keywords, and has the model fill in only a value that is described."""
    fitted: JsonObject = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    fitted["description"] = schema.get("description") or schema.get("title") or name
    if "items" in schema:
        fitted["items"] = _fit(schema["items"], f"One of {name}")
    if "properties" in schema:
        fitted["properties"] = {key: _fit(each, key) for key, each in schema["properties"].items()}
    return fitted
