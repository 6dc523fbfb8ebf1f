"""A real Pipecat pipeline with no transport and no audio."""

import asyncio
import json

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.runner.types import CallData, RunnerArguments
from pipecat.services.llm_service import LLMService
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from oktivo.client.pipecat import OktivoTools
from tests.client.voice import phone

__all__ = ["OktivoTools", "Phone", "incoming_call"]


def incoming_call(call_id, number):
    return RunnerArguments(call_data=CallData(call_id=call_id, from_number=number))


class Model(LLMService):
    def __init__(self, think):
        super().__init__()
        self.think = think

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        messages = frame.context.get_messages()
        say = self.think(json.dumps(messages))
        await self.push_frame(frames.LLMFullResponseStartFrame())
        if say.text:
            await self.push_frame(frames.LLMTextFrame(say.text))
        calls = [
            frames.FunctionCallFromLLM(name, f"c{len(messages)}_{number}", arguments, frame.context)
            for number, (name, arguments) in enumerate(say.calls)
        ]
        await self.run_function_calls(calls)
        await self.push_frame(frames.LLMFullResponseEndFrame())


class Ear(FrameProcessor):
    def __init__(self, heard):
        super().__init__()
        self.heard = heard
        self.interruptions = 0

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMTextFrame | frames.TTSSpeakFrame):
            self.heard.append(frame.text)
        self.interruptions += isinstance(frame, frames.InterruptionFrame)
        await self.push_frame(frame, direction)


class Phone(phone.Phone):
    async def answer(self):
        self.context, self.ear = LLMContext(tools=self.oktivo.tools), Ear(self.heard)
        turns = LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
        pair = LLMContextAggregatorPair(self.context, user_params=turns)
        pipeline = Pipeline([pair.user(), Model(self.think), self.ear, pair.assistant()])
        self.worker = PipelineWorker(pipeline, enable_rtvi=False)
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        self.push_async_callback(asyncio.wait_for, asyncio.create_task(runner.run()), 30)
        self.push_async_callback(self.worker.cancel)

    async def speak(self, words):
        message = {"role": "user", "content": words}
        await self.worker.queue_frame(frames.LLMMessagesAppendFrame([message], run_llm=True))

    async def interrupt(self):
        await self.worker.queue_frame(frames.InterruptionFrame())
        await phone.until(lambda: self.ear.interruptions)

    def remembered(self):
        return [message.get("content") for message in self.context.get_messages()]
