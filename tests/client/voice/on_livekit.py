"""A real LiveKit session with no room and no audio."""

import json
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, NOT_GIVEN, Agent, AgentSession, llm
from livekit.agents.voice.io import TextOutput

from oktivo.client.livekit import OktivoTools
from tests.client.voice import phone

__all__ = ["OktivoTools", "Phone", "end_job", "incoming_call"]


def incoming_call(call_id, number):
    """Stands in for a job, since a real one needs a LiveKit server."""
    sip = rtc.ParticipantKind.PARTICIPANT_KIND_SIP
    caller = SimpleNamespace(kind=sip, attributes={"sip.phoneNumber": number})
    return Mock(
        job=SimpleNamespace(id=call_id),
        room=NOT_GIVEN,
        connect=AsyncMock(),
        transfer_sip_participant=AsyncMock(),
        wait_for_participant=AsyncMock(return_value=caller),
    )


async def end_job(job):
    await job.add_shutdown_callback.call_args.args[0]()


class Model(llm.LLM):
    def __init__(self, think):
        super().__init__()
        self.think = think

    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return Reply(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class Reply(llm.LLMStream):
    async def _run(self):
        messages, _ = self.chat_ctx.to_provider_format("openai")
        say = self._llm.think(json.dumps(messages))
        calls = [
            llm.FunctionToolCall(
                name=name, arguments=json.dumps(arguments), call_id=f"c{len(messages)}_{number}"
            )
            for number, (name, arguments) in enumerate(say.calls)
        ]
        delta = llm.ChoiceDelta(role="assistant", content=say.text, tool_calls=calls)
        self._event_ch.send_nowait(llm.ChatChunk(id="reply", delta=delta))


class Ear(TextOutput):
    def __init__(self, heard):
        super().__init__(label="ear", next_in_chain=None)
        self.heard = heard

    async def capture_text(self, text):
        self.heard.append(str(text))

    def flush(self):
        pass


class Phone(phone.Phone):
    def make_session(self):
        turns = {"turn_detection": "manual"}
        self.session = AgentSession(llm=Model(self.think), vad=None, turn_handling=turns)
        self.session.output.transcription = Ear(self.heard)
        return self.session

    async def answer(self):
        await self.make_session().start(Agent(instructions="Help.", tools=self.oktivo.tools))
        self.push_async_callback(self.session.aclose)

    async def speak(self, words):
        self.session.generate_reply(user_input=words)

    async def interrupt(self):
        self.session.interrupt()

    def remembered(self):
        return [item.text_content for item in self.session.history.items if item.type == "message"]
