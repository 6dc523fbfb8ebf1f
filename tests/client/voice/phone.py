"""A caller's end of a conversation with a scripted model, whichever framework runs it."""

import asyncio
from contextlib import AsyncExitStack

from tests.support.model import Say


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class Phone(AsyncExitStack):
    def __init__(self, tools):
        super().__init__()
        self.oktivo = tools
        self.script = []
        # The conversation as text, each time that the model ran.
        self.prompts = []
        self.heard = []

    async def __aenter__(self):
        await self.enter_async_context(self.oktivo)
        await self.answer()
        return self

    def think(self, prompt):
        self.prompts.append(prompt)
        step = self.script.pop(0) if self.script else "Unscripted."
        return Say(step) if isinstance(step, str) else step

    async def talk(self, words, *script):
        """Gives what the model knew when it said the script's last line."""
        self.script += script
        await self.speak(words)
        return await self.hear(script[-1])

    async def hear(self, line):
        await until(lambda: line in self.heard and line in self.remembered())
        return self.prompts[-1]
