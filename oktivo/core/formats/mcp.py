"""Tools and results as the Model Context Protocol spells them, in every revision."""

from pydantic import Field

from oktivo.core.api_model import without
from oktivo.core.formats.calls import ForeignModel, describe_function, result_text
from oktivo.core.formats.roots import plain_root
from oktivo.core.formats.schemas import inline_refs, map_children
from oktivo.core.formats.simple_schemas import SchemaDialect, simple_schema
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.results import CallResult, Confirmation
from oktivo.core.spec import Effect, ToolSpec
from oktivo.core.turns import TurnNumber

QUESTION = "approval"


class CallMeta(ForeignModel):
    """A call's `_meta`, which the client's code sets and the model can't."""

    turn: TurnNumber | None = Field(default=None, validation_alias="oktivo/turn")
    caller_said: str | None = Field(default=None, repr=False, validation_alias="oktivo/callerSaid")
    # Of any type, since a malformed one only starts a new trace.
    traceparent: object = None


def define(spec: ToolSpec, dialect: SchemaDialect | None = None) -> JsonObject:
    """`dialect` is for a client that hands schemas to its model's provider unchanged."""
    if dialect:
        schema = simple_schema(spec.parameter_schema, dialect)
    else:
        # Pipecat drops `$defs`, which would leave the model's provider with dangling references.
        schema = _without_headers(inline_refs(plain_root(spec.parameter_schema)))
    return {
        **describe_function(spec, "inputSchema", schema),
        "title": spec.title,
        "annotations": annotations(spec.effect),
    }


def annotations(effect: Effect) -> JsonObject:
    return {
        "readOnlyHint": effect == "read",
        "destructiveHint": effect != "read",
        "idempotentHint": effect != "write",
    }


def answer(result: CallResult) -> JsonObject:
    # `_meta` is for the client's code, and isn't shown to the model.
    meta: JsonObject = {"oktivo/logId": result.log_id}
    if held := result.confirmation:
        meta["oktivo/confirmation"] = held
    told = tool_result(result.result, result_text(result), is_error=not result.success)
    return {**told, "_meta": meta}


def tool_result(value: Json, text: str, *, is_error: bool) -> JsonObject:
    return {
        "content": [{"type": "text", "text": text}],
        # Clients of the older, handshake-based revisions accept only an object here.
        "structuredContent": value if isinstance(value, dict) else {"result": value},
        "isError": is_error,
    }


def format_question(confirmation: Confirmation) -> str:
    return f"Approve {confirmation['displayName']}?\n{json_text(confirmation['input'], indent=2)}"


def ask(question: str, state: str) -> JsonObject:
    """Asks the client to put a yes-or-no question to its user, and call again with `state`."""
    nothing = {"type": "object", "properties": {}}
    form = {"mode": "form", "message": question, "requestedSchema": nothing}
    return {
        "resultType": "input_required",
        "requestState": state,
        "inputRequests": {QUESTION: {"method": "elicitation/create", "params": form}},
    }


def _without_headers(schema: JsonObject) -> JsonObject:
    """`x-mcp-header` would oblige clients to repeat an argument in a header."""
    return map_children(without(schema, frozenset({"x-mcp-header"})), _without_headers)
