"""Keeps the work on large arguments and replies off the event loop."""

import asyncio
import gc
import time
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from oktivo.db.pacing import postpone_long_collections

T = TypeVar("T")

# Below this, a step is quick whatever its input's shape.
HEAVY_BYTES = 16_000
# Up to this, plain JSON takes a few milliseconds, and a thread would add half as much again.
_TRIED_ON_LOOP_BYTES = 256_000
_SLOW_STEP_SECONDS = 0.008
_SECONDS_KEPT_OFF_LOOP = 300

# By organization.
_off_loop_until: dict[str, float] = {}

_turns: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock]
_turns = WeakValueDictionary()


async def run_heavy(organization_id: str, size: int, step: Callable[[], T]) -> T:
    """One slow step on the loop sends the organization's next ones to a thread."""
    if size < _TRIED_ON_LOOP_BYTES and time.monotonic() > _off_loop_until.get(organization_id, 0):
        # A collection of other calls' garbage would make this step look slow.
        gc.disable()
        started = time.thread_time()
        try:
            return step()
        finally:
            if time.thread_time() - started > _SLOW_STEP_SECONDS:
                _off_loop_until[organization_id] = time.monotonic() + _SECONDS_KEPT_OFF_LOOP
            gc.enable()
    # One thread at a time, since each more would slow the loop and hold memory.
    turn = _turns.setdefault((asyncio.get_running_loop(), organization_id), asyncio.Lock())
    async with turn:
        return await asyncio.to_thread(postpone_long_collections()(step))
