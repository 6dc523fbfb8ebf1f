"""A tool, a call and a result as each model provider and voice platform spells them."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from oktivo.core.formats import anthropic, gemini, openai, retell, vapi
from oktivo.core.formats.calls import ModelCall
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec

ModelFormat = Literal[
    "openai", "openai-responses", "openai-realtime", "anthropic", "gemini", "gemini-interactions"
]
Platform = Literal["vapi", "retell"]


class Translation(NamedTuple):
    define: Callable[[ToolSpec], JsonObject]
    call: type[ModelCall]
    answer: Callable[[ModelCall, CallResult], JsonObject]


MODEL_FORMATS: dict[ModelFormat, Translation] = {
    "openai": Translation(openai.define_for_chat, openai.ChatCall, openai.answer_chat),
    "openai-responses": Translation(
        openai.define_for_responses, openai.ItemCall, openai.answer_responses
    ),
    "openai-realtime": Translation(
        openai.define_for_realtime, openai.ItemCall, openai.answer_realtime
    ),
    "anthropic": Translation(anthropic.define, anthropic.ToolUse, anthropic.answer),
    "gemini": Translation(gemini.define, gemini.FunctionCall, gemini.answer),
    "gemini-interactions": Translation(
        gemini.define_for_interactions, gemini.StepCall, gemini.answer_interactions
    ),
}
# Each takes the URL of our route for that platform.
PLATFORMS: dict[str, Callable[[ToolSpec, str], JsonObject]] = {
    "vapi": vapi.define,
    "retell": retell.define,
}


def definition(format: ModelFormat, spec: ToolSpec) -> JsonObject:
    """The tool as that provider's model is told of it."""
    return MODEL_FORMATS[format].define(spec)


def provider_warnings(spec: ToolSpec) -> list[str]:
    """What a provider would refuse in a spec that `parse_tool` gave."""
    return [*openai.list_warnings(spec), *anthropic.list_warnings(spec)]
