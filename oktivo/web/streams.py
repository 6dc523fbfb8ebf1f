"""Long answers, made a small piece at a time so that live calls in this process go first."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from asgiref.sync import sync_to_async

from oktivo.db.threads import with_connection

_FIRST_ROWS = 10
_MOST_ROWS = 100
_PIECE_BYTES = 256 * 1024
# All streams together get a third of the interpreter.
_PAUSE_PER_SECOND_OF_WORK = 2

_turn = asyncio.Lock()
_resume_at = 0.0


class Piece(NamedTuple):
    content: bytes
    is_last: bool


async def stream_rows(head: bytes, write_rows: Callable[[int], Piece]) -> AsyncIterator[bytes]:
    """`write_rows` runs on a thread, and writes the next rows, up to the number that it is given.

    Asynchronous, since Django would gather any other iterator whole before it sent a byte.
    """

    def write(count: int) -> Piece:
        global _resume_at
        started = time.thread_time()
        piece = with_connection(write_rows, count)
        _resume_at = time.monotonic() + _PAUSE_PER_SECOND_OF_WORK * (time.thread_time() - started)
        return piece

    yield head
    count, is_last = _FIRST_ROWS, False
    while not is_last:
        async with _turn:
            await asyncio.sleep(_resume_at - time.monotonic())
            content, is_last = await sync_to_async(write)(count)
        yield content
        if content:
            count = max(1, min(_MOST_ROWS, count * _PIECE_BYTES // len(content)))
