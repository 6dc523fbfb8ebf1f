"""Gemini's generateContent and Live APIs, which share their shapes, and its Interactions API."""

from pydantic import Field, model_validator

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import ModelCall, describe_function, result_text
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec


class FunctionCall(ModelCall):
    arguments: Json = Field(default=None, validation_alias="args")

    @model_validator(mode="before")
    @classmethod
    def _leave_the_part(cls, sent: Json) -> Json:
        """Accepts the call alone, or inside its part as the wire or the Python SDK spells it."""
        if not isinstance(sent, dict):
            return sent
        return sent.get("functionCall") or sent.get("function_call") or sent


class StepCall(ModelCall):
    id: ForeignId


def define(spec: ToolSpec) -> JsonObject:
    # `parameters` would take only a subset of OpenAPI's schemas.
    return describe_function(spec, "parametersJsonSchema", spec.parameter_schema)


def define_for_interactions(spec: ToolSpec) -> JsonObject:
    return {"type": "function", **describe_function(spec, "parameters", spec.parameter_schema)}


def answer(call: ModelCall, result: CallResult) -> JsonObject:
    named = {"id": call.id, "name": call.name} if call.id else {"name": call.name}
    response = {"output" if result.success else "error": result.result}
    return {"functionResponse": {**named, "response": response}}


def answer_interactions(call: ModelCall, result: CallResult) -> JsonObject:
    return {
        "type": "function_result",
        "call_id": call.id,
        "name": call.name,
        "result": result_text(result),
        "is_error": not result.success,
    }
