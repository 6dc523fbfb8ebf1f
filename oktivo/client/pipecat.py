"""An agent's tools for Pipecat. It needs the extra `pipecat`."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from pipecat.adapters.llm.schemas.direct_function import tool_options
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import FunctionCallResultProperties, TTSSpeakFrame
from pipecat.runner.types import RunnerArguments
from pipecat.services.llm_service import FunctionCallParams

from oktivo.client.voice import Tool, VoiceTools

# Every call has its own deadline. This replaces the service's, which would report it as cancelled.
_HANDLER_SECONDS = 24 * 60 * 60


class OktivoTools(VoiceTools[RunnerArguments]):
    """Given the bot's `runner_args`, it finds the call's id and the caller in them."""

    # Pipecat hands schemas to any provider unchanged, and Gemini takes only the simple form.
    schema_format = "gemini-live"

    @property
    def tools(self) -> ToolsSchema:
        return ToolsSchema(standard_tools=[self._define(tool) for tool in self._listed()])

    async def _adopt(self, call: RunnerArguments | None) -> None:
        if not call:
            return
        phone = call.call_data
        named = (phone.call_id if phone else None) or call.session_id
        self.conversation_id = self.conversation_id or named or ""
        if self.caller_number is None and phone:
            self.caller_number = phone.from_number

    def _define(self, tool: Tool) -> FunctionSchema:
        async def handle(params: FunctionCallParams) -> None:
            result = await self._run(tool, params.arguments, _Channel(params))
            # Pipecat doesn't run the model after an empty result.
            await params.result_callback(_without_refs(result) or {"result": result})

        return FunctionSchema(
            tool.name,
            tool.description,
            tool.parameters["properties"],
            tool.parameters.get("required", []),
            handler=tool_options(
                handle, cancel_on_interruption=False, timeout_secs=_HANDLER_SECONDS
            ),
        )


class _Channel:
    def __init__(self, params: FunctionCallParams) -> None:
        self._params = params
        self.reply_id = ""

    def transcript(self) -> Iterable[tuple[str, str]]:
        return [
            (message["role"], _text_of(message.get("content")))
            for message in self._params.context.get_messages()
            if isinstance(message, dict)
        ]

    async def say(self, line: str) -> None:
        await self._params.llm.push_frame(TTSSpeakFrame(line, append_to_context=False))

    async def report(self, interim: Any) -> None:
        properties = FunctionCallResultProperties(is_final=False, run_llm=True)
        await self._params.result_callback(_without_refs(interim), properties=properties)


def _without_refs(result: Any) -> Any:
    """Gemini refuses a result with a `$ref` key, and the pipeline's model may be Gemini."""
    if isinstance(result, list):
        return list(map(_without_refs, result))
    if not isinstance(result, dict):
        return result
    renamed = {key: _without_refs(value) for key, value in result.items()}
    if "$ref" in renamed:
        spellings = ("_" * length + "ref" for length in count(1))
        renamed[next(each for each in spellings if each not in result)] = renamed.pop("$ref")
    return renamed


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""
