"""OpenAI's Chat Completions, Responses and Realtime APIs."""

from contextlib import suppress

from pydantic import AliasPath, Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import CalledName, ModelCall, describe_function, result_text
from oktivo.core.formats.openai_strict import NotStrict, strict_schema
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec

_MOST_CHAT_TOOLS = 128


class ChatCall(ModelCall):
    id: ForeignId
    name: CalledName = Field(validation_alias=AliasPath("function", "name"))
    arguments: Json = Field(default=None, validation_alias=AliasPath("function", "arguments"))


class ItemCall(ModelCall):
    """An output item, or Realtime's event. Its own `id` names the item, not the call."""

    id: ForeignId = Field(validation_alias="call_id")


def define_for_chat(spec: ToolSpec) -> JsonObject:
    return {"type": "function", "function": _function(spec)}


def define_for_responses(spec: ToolSpec) -> JsonObject:
    return {"type": "function", **_function(spec)}


def define_for_realtime(spec: ToolSpec) -> JsonObject:
    return {"type": "function", **describe_function(spec, "parameters")}


def answer_chat(call: ModelCall, result: CallResult) -> JsonObject:
    return {"role": "tool", "tool_call_id": call.id, "content": result_text(result)}


def answer_responses(call: ModelCall, result: CallResult) -> JsonObject:
    return {"type": "function_call_output", "call_id": call.id, "output": result_text(result)}


def answer_realtime(call: ModelCall, result: CallResult) -> JsonObject:
    return {"type": "conversation.item.create", "item": answer_responses(call, result)}


def list_warnings(spec: ToolSpec) -> list[str]:
    try:
        if spec.strict:
            strict_schema(spec)
    except NotStrict as obstacle:
        return [f"OpenAI's strict mode refuses {obstacle}, so OpenAI gets this tool without it"]
    return []


def list_count_warnings(tool_count: int) -> list[str]:
    if tool_count <= _MOST_CHAT_TOOLS:
        return []
    return [
        f"OpenAI's Chat Completions refuses more than {_MOST_CHAT_TOOLS} tools, and this agent "
        f"offers {tool_count}: offer fewer, or split them between agents"
    ]


def _function(spec: ToolSpec) -> JsonObject:
    if spec.strict:
        # One schema that OpenAI refuses would fail the whole request, with all its other tools.
        with suppress(NotStrict):
            return {**describe_function(spec, "parameters", strict_schema(spec)), "strict": True}
    # If `strict` is left out, the Responses API makes the schema strict by itself.
    return {**describe_function(spec, "parameters"), "strict": False}
