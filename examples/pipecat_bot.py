"""A Pipecat bot with all of an Oktivo agent's tools, in a terminal. It needs the extra `pipecat`.

OKTIVO_API_KEY=… OPENAI_API_KEY=… python examples/pipecat_bot.py AGENT_ID

An empty line hangs up. For a phone, put your transport, STT and TTS in place of the terminal.
"""

import asyncio
import sys

from loguru import logger
from pipecat.frames.frames import LLMMessagesAppendFrame, LLMTextFrame, TTSSpeakFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.workers.runner import WorkerRunner

from oktivo.client.pipecat import OktivoTools


class Terminal(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMTextFrame):
            print(frame.text, end="", flush=True)
        elif isinstance(frame, TTSSpeakFrame):
            print(frame.text)
        await self.push_frame(frame, direction)


async def listen(worker: PipelineWorker) -> None:
    while words := (await asyncio.to_thread(sys.stdin.readline)).strip():
        message = {"role": "user", "content": words}
        await worker.queue_frame(LLMMessagesAppendFrame([message], run_llm=True))
    await worker.stop_when_done()


async def main(agent_id: str) -> None:
    async with OktivoTools(agent_id) as oktivo:
        prompt = f"You answer the phone.\n{oktivo.instructions}"
        context = LLMContext(tools=oktivo.tools)

        llm = OpenAILLMService(settings=OpenAILLMService.Settings(system_instruction=prompt))
        pair = LLMContextAggregatorPair(context)
        pipeline = Pipeline([pair.user(), llm, Terminal(), pair.assistant()])
        worker = PipelineWorker(pipeline, enable_rtvi=False, idle_timeout_secs=None)
        runner = WorkerRunner()
        await runner.add_workers(worker)
        print("Type what the caller says.")
        await asyncio.gather(runner.run(), listen(worker))


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    asyncio.run(main(sys.argv[1]))
