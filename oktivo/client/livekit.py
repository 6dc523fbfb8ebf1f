"""An agent's tools for LiveKit Agents. It needs the extra `livekit`."""

import asyncio
import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from livekit import rtc
from livekit.agents import JobContext, RunContext, function_tool, get_job_context, llm

from oktivo.client.voice import Tool, VoiceTools

logger = logging.getLogger(__name__)

# An inbound caller is in the room already. One who has yet to be dialled mustn't be waited for.
_PARTICIPANT_SECONDS = 1
_INTERRUPTED = "The caller spoke while this was running. It goes on, so do not call it again."


class OktivoTools(VoiceTools[JobContext]):
    """Inside a job, it finds the caller by itself and closes when the job ends."""

    schema_format = "openai-realtime"

    @property
    def tools(self) -> list[llm.Tool | llm.Toolset]:
        return [self._define(tool) for tool in self._listed()]

    async def _adopt(self, call: JobContext | None) -> None:
        if not (job := call or get_job_context(required=False)):
            return
        job.add_shutdown_callback(self.aclose)
        # A room's name may be used again, for another call.
        self.conversation_id = self.conversation_id or job.job.id
        if self.caller_number is None:
            await job.connect()
            with suppress(TimeoutError):
                caller = await asyncio.wait_for(job.wait_for_participant(), _PARTICIPANT_SECONDS)
                # Other participants may be allowed to set their own attributes.
                if caller.kind == rtc.ParticipantKind.PARTICIPANT_KIND_SIP:
                    self.caller_number = caller.attributes.get("sip.phoneNumber")

    def _define(self, tool: Tool) -> llm.Tool:
        async def handle(raw_arguments: dict[str, object], context: RunContext[Any]) -> str:
            running = asyncio.create_task(self._run(tool, raw_arguments, _Channel(context)))
            try:
                await context.speech_handle.wait_if_not_interrupted([running])
                if context.speech_handle.interrupted:
                    # An interrupted turn gets no reply. After an update, the result gets its own.
                    await context.update(_INTERRUPTED, silent=True)
                return _as_text(await running)
            finally:
                running.cancel()

        schema = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return function_tool(handle, raw_schema=schema)


class _Channel:
    def __init__(self, context: RunContext[Any]) -> None:
        self._context = context
        # Each call starts as it is streamed, so the one before may have been answered already.
        self.reply_id = f"{context.speech_handle.id} {context.speech_handle.num_steps}"

    def transcript(self) -> Iterable[tuple[str, str]]:
        items = self._context.session.history.items
        return [(item.role, item.text_content or "") for item in items if item.type == "message"]

    async def say(self, line: str) -> None:
        if self._context.speech_handle.interrupted:
            return
        try:
            self._context.session.say(line, add_to_chat_ctx=False)
        except RuntimeError as error:
            # A speech-to-speech model with no TTS, or a session that is closing.
            logger.warning("A tool's line wasn't spoken: %s", error)

    async def report(self, interim: Any) -> None:
        await self._context.update(_as_text(interim))


def _as_text(result: Any) -> str:
    """LiveKit would give the model a dict as Python prints it, and make no reply to no text."""
    is_text = isinstance(result, str) and result.strip()
    return result if is_text else json.dumps(result, ensure_ascii=False)
