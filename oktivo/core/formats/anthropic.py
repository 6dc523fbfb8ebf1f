"""Anthropic's Messages API."""

from pydantic import Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import ModelCall, describe_function, result_text
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec


class ToolUse(ModelCall):
    id: ForeignId
    arguments: Json = Field(default=None, validation_alias="input")


def define(spec: ToolSpec) -> JsonObject:
    # Never strict: Anthropic caps strict tools and their options across the whole request.
    return describe_function(spec, "input_schema")


def answer(call: ModelCall, result: CallResult) -> JsonObject:
    return {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": result_text(result),
        "is_error": not result.success,
    }
