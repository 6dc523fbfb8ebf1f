"""A tool, a call and a result as each model provider and voice platform spells them."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Literal, NamedTuple

from oktivo.core.formats import anthropic, elevenlabs, gemini, openai, retell, vapi
from oktivo.core.formats.calls import ModelCall
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec
from oktivo.core.typed_arguments import with_types_in_words


class Translation(NamedTuple):
    label: str
    define: Callable[[ToolSpec], JsonObject]
    call: type[ModelCall]
    answer: Callable[[ModelCall, CallResult], JsonObject]


class Platform(NamedTuple):
    label: str
    # Takes the tools, and the URL of our route for this platform.
    export: Callable[[Collection[ToolSpec], str], list[JsonObject]]


MODEL_FORMATS: dict[str, Translation] = {
    "openai": Translation("OpenAI", openai.define_for_chat, openai.ChatCall, openai.answer_chat),
    "openai-responses": Translation(
        "OpenAI Responses", openai.define_for_responses, openai.ItemCall, openai.answer_responses
    ),
    "openai-realtime": Translation(
        "OpenAI Realtime", openai.define_for_realtime, openai.ItemCall, openai.answer_realtime
    ),
    "anthropic": Translation("Anthropic", anthropic.define, anthropic.ToolUse, anthropic.answer),
    "gemini": Translation("Gemini", gemini.define, gemini.FunctionCall, gemini.answer),
    "gemini-live": Translation(
        "Gemini Live", gemini.define_for_live, gemini.LiveCall, gemini.answer_live
    ),
    "gemini-interactions": Translation(
        "Gemini Interactions",
        gemini.define_for_interactions,
        gemini.StepCall,
        gemini.answer_interactions,
    ),
}
PLATFORMS = {
    "vapi": Platform("Vapi", vapi.export),
    "retell": Platform("Retell", retell.export),
    "elevenlabs": Platform("ElevenLabs", elevenlabs.export),
}
if TYPE_CHECKING:
    ModelFormat = str
    ExportFormat = str
else:
    ModelFormat = Literal[tuple(MODEL_FORMATS)]
    ExportFormat = Literal[(*MODEL_FORMATS, *PLATFORMS)]
# What each format can't take as it is, in one tool.
_TOOL_CHECKS: dict[str, Callable[[ToolSpec], list[str]]] = {
    "openai": openai.list_warnings,
    "openai-responses": openai.list_warnings,
    "vapi": vapi.list_warnings,
}


def definition(format: ModelFormat, spec: ToolSpec) -> JsonObject:
    """The tool as that provider's model is told of it."""
    return MODEL_FORMATS[format].define(with_types_in_words(spec))


def provider_warnings(spec: ToolSpec) -> list[str]:
    """What any provider or platform can't take as it is, in a spec that `parse_tool` gave."""
    spec = with_types_in_words(spec)
    return [warning for check in dict.fromkeys(_TOOL_CHECKS.values()) for warning in check(spec)]


def toolset_warnings(tool_count: int) -> list[str]:
    """What any provider would refuse in an agent's tools, taken together."""
    return openai.list_count_warnings(tool_count)


def export_warnings(format: ExportFormat | None, specs: Collection[ToolSpec]) -> list[str]:
    """The warnings that concern one format."""
    warnings = openai.list_count_warnings(len(specs)) if format == "openai" else []
    if format and (check := _TOOL_CHECKS.get(format)):
        warnings += [f"{spec.tool_name}: {warning}" for spec in specs for warning in check(spec)]
    return warnings
