"""Translates between our history and pydantic-ai's messages. Loaded on first use."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator, Sequence

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import AgentRunError, ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from agents_app.chat.compatible_servers import StrayReply
from agents_app.chat.history import ChatStep, HistoryEntry
from agents_app.chat.model_client import ModelFailed, Prompt, PromptRefused
from agents_app.chat.sdks import open_model, speaks_responses
from agents_app.chat.text_tool_calls import ends_in_call
from oktivo.core.agent import Provider
from oktivo.core.formats import definition, gemini
from oktivo.core.formats.calls import describe_function
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, as_text, depth_of, json_text
from oktivo.core.limits import MAX_JSON_DEPTH
from oktivo.core.redaction import Redactor
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_text
from oktivo.core.typed_arguments import with_types_in_words
from oktivo.outbound.sender import Sender, SendError

logger = logging.getLogger(__name__)

_LONGEST_REASON = 500
_REFUSALS = (400, 413, 422)
_STRAY = "The model's reply isn't in its provider's format: check the agent's model.baseUrl"


async def request_reply(
    sender: Sender,
    prompt: Prompt,
    entries: Sequence[HistoryEntry],
    tools: Sequence[ToolSpec],
    on_text: Callable[[str], object],
) -> HistoryEntry:
    redactor = Redactor(prompt.access.secrets)
    try:
        return _read_reply(await _request(sender, prompt, entries, tools, on_text), bool(tools))
    except Exception as error:
        # The SDKs raise anything at all on a reply that isn't in their format.
        reason = cut_text(redactor.text(_explain(error)), _LONGEST_REASON)
        logger.info("A model failed with %s: %s", type(error).__name__, reason)
        is_refusal = isinstance(error, ModelHTTPError) and error.status_code in _REFUSALS
        raise (PromptRefused if is_refusal else ModelFailed)(reason) from None


async def _request(
    sender: Sender,
    prompt: Prompt,
    entries: Sequence[HistoryEntry],
    tools: Sequence[ToolSpec],
    on_text: Callable[[str], object],
) -> ModelResponse:
    model = await asyncio.to_thread(open_model, sender, prompt.access, prompt.model_name)
    provider = prompt.access.provider
    messages = [message for entry in entries for message in _write_entry(entry, provider)]
    settings: ModelSettings = {}
    if prompt.temperature is not None:
        settings["temperature"] = prompt.temperature
    parameters = ModelRequestParameters(
        function_tools=[_define(tool, provider) for tool in tools],
        instruction_parts=[InstructionPart(prompt.instructions)] if prompt.instructions else [],
    )
    if not prompt.is_streamed:
        return await model_request(
            model, messages, model_settings=settings, model_request_parameters=parameters
        )
    async with model_request_stream(
        model, messages, model_settings=settings, model_request_parameters=parameters
    ) as stream:
        async for event in stream:
            match event:
                case (
                    PartStartEvent(part=TextPart(content=text))
                    | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                ):
                    on_text(_storable(text))
        response = stream.get()
    if response.finish_reason is None and speaks_responses(prompt.access.url.rstrip("/")):
        # The stream stopped before its last event, so a call in it may not be whole.
        response.finish_reason = "length"
    return response


def _define(tool: ToolSpec, provider: Provider) -> ToolDefinition:
    sent = (
        definition(provider, tool)["function"]
        if provider == "openai"
        else describe_function(with_types_in_words(tool), "parameters")
    )
    return ToolDefinition(
        name=sent["name"],
        description=sent["description"],
        parameters_json_schema=sent["parameters"],
        strict=sent.get("strict", False),
    )


def _write_entry(entry: HistoryEntry, provider: Provider) -> Iterator[ModelMessage]:
    if entry.role == "user":
        yield ModelRequest([UserPromptPart(entry.text)])
    elif entry.native:
        yield from ModelMessagesTypeAdapter.validate_python(entry.native)
    else:
        yield ModelResponse([TextPart(entry.text)])
    if entry.steps:
        yield ModelRequest([_write_result(step, provider) for step in entry.steps])


def _write_result(step: ChatStep, provider: Provider) -> ToolReturnPart | UserPromptPart:
    if not step.model_id:
        return UserPromptPart(f"Tool-Result: {step.name} {json_text(step.result)}")
    # pydantic-ai would send an empty value as nothing, and take a list for the parts of a message.
    goes_as_it_is = step.result and isinstance(step.result, str | dict)
    told = step.result if goes_as_it_is else json_text(step.result)
    if provider == "gemini":
        told = gemini.rename_refs(told)
    return ToolReturnPart(_sendable(step.name), told, step.model_id)


def _sendable(name: str) -> str:
    """Makes a tool name valid. A provider would refuse every later request over `tools.book`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _read_reply(response: ModelResponse, has_tools: bool) -> HistoryEntry:
    steps: dict[str, ChatStep] = {}
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            if depth_of(part.args) > MAX_JSON_DEPTH:
                raise AgentRunError(f"It nested a call's arguments past {MAX_JSON_DEPTH} levels")
            step_id = new_id("call")
            if part.tool_call_id in steps:
                part.tool_call_id = step_id
            steps[part.tool_call_id] = ChatStep(
                step_id, part.tool_name, part.args, part.tool_call_id
            )
            part.tool_name = _sendable(part.tool_name)
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    if response.finish_reason == "length" and (steps or (has_tools and ends_in_call(text))):
        raise AgentRunError("Its reply was cut off in the middle of a tool call")
    if not (text or steps) and response.finish_reason != "stop":
        raise AgentRunError(f"It gave no answer ({response.finish_reason or 'an empty reply'})")
    is_plain = all(isinstance(p, TextPart) and not p.provider_details for p in response.parts)
    native = None if is_plain else ModelMessagesTypeAdapter.dump_python([response], mode="json")
    is_cut = response.finish_reason == "length"
    return HistoryEntry("model", _storable(text), list(steps.values()), native, is_cut=is_cut)


def _storable(text: str) -> str:
    """Makes text safe to store: JSON can hold half of a surrogate pair, and UTF-8 can't."""
    return text.encode(errors="replace").decode()


def _explain(error: Exception) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, SendError):
            return f"The model couldn't be asked. {cause.detail}"
        if isinstance(cause, StrayReply):
            return f"The model's provider failed{_quote(cause.error)}" if cause.error else _STRAY
        cause = cause.__cause__
    if isinstance(error, ModelHTTPError) and error.status_code >= 300:
        return f"The model's provider answered HTTP {error.status_code}{_quote(error.body)}"
    if isinstance(error, ModelAPIError):
        return f"The model's provider failed{_quote(error.body or error.message)}"
    if isinstance(error, AgentRunError | UserError):
        return f"The model failed{_quote(error.message.splitlines()[0])}"
    return _STRAY


def _quote(body: Json) -> str:
    """The provider's own error message, without any HTML page."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    said = re.split(r"(?i)<(?:!doctype|html|head|body)", as_text(body or ""))[0].strip()
    return f": {_storable(said)}" if said else ""
