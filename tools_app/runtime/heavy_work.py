"""Keeps the work on large arguments and replies off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

# Below this, a step takes a few milliseconds at most for any usual shape of input.
HEAVY_BYTES = 16_000

_turns: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock]
_turns = WeakValueDictionary()


async def run_heavy(organization_id: str, step: Callable[[], T]) -> T:
    """An organization gets one thread at a time: each more would slow the loop, and hold memory."""
    turn = _turns.setdefault((asyncio.get_running_loop(), organization_id), asyncio.Lock())
    async with turn:
        return await asyncio.to_thread(step)
