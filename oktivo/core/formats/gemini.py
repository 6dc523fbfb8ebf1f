"""Gemini's generateContent, Live and Interactions APIs."""

from pydantic import Field, model_validator

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import ModelCall, describe_function, result_text
from oktivo.core.formats.simple_schemas import SchemaDialect, simple_schema
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec

# The subset of OpenAPI's schemas that a declaration's `parameters` takes.
DIALECT = SchemaDialect(
    frozenset(
        {"nullable", "format", "pattern", "minimum", "maximum"}
        | {"minLength", "maxLength", "minItems", "maxItems"}
    ),
    formats=frozenset({"date-time"}),
    takes_free_form_objects=False,
)


class FunctionCall(ModelCall):
    arguments: Json = Field(default=None, validation_alias="args")

    @model_validator(mode="before")
    @classmethod
    def _leave_the_part(cls, sent: Json) -> Json:
        """Accepts the call alone, or inside its part as the wire or the Python SDK spells it."""
        if not isinstance(sent, dict):
            return sent
        return sent.get("functionCall") or sent.get("function_call") or sent


class LiveCall(FunctionCall):
    id: ForeignId


class StepCall(ModelCall):
    id: ForeignId


def define(spec: ToolSpec) -> JsonObject:
    # `parameters` would take only a subset of OpenAPI's schemas.
    return describe_function(spec, "parametersJsonSchema")


def define_for_live(spec: ToolSpec) -> JsonObject:
    """Live's older models ignore `parametersJsonSchema`, and call the tool with no arguments."""
    declared = describe_function(spec, "parameters", simple_schema(spec.parameter_schema, DIALECT))
    if not declared["parameters"]["properties"]:
        # An object with no properties is refused.
        del declared["parameters"]
    return declared


def define_for_interactions(spec: ToolSpec) -> JsonObject:
    return {"type": "function", **describe_function(spec, "parameters")}


def answer(call: ModelCall, result: CallResult) -> JsonObject:
    return {"functionResponse": answer_live(call, result)}


def answer_live(call: ModelCall, result: CallResult) -> JsonObject:
    named = {"id": call.id, "name": call.name} if call.id else {"name": call.name}
    response = {"output" if result.success else "error": rename_refs(result.result)}
    return {**named, "response": response}


def answer_interactions(call: ModelCall, result: CallResult) -> JsonObject:
    return {
        "type": "function_result",
        "call_id": call.id,
        "name": call.name,
        "result": result_text(result),
        "is_error": not result.success,
    }


def rename_refs(value: Json) -> Json:
    """Gemini takes a `$ref` key in a result for a link to an attachment, and refuses it."""
    if isinstance(value, list):
        return [rename_refs(item) for item in value]
    if not isinstance(value, dict):
        return value
    spare = "_ref"
    while spare in value:
        spare = f"_{spare}"
    return {spare if key == "$ref" else key: rename_refs(item) for key, item in value.items()}
