"""Commits the writes of concurrent calls together, on one thread, and then wakes each caller."""

import asyncio
import socket
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connections, transaction

from oktivo.core.errors import Unavailable
from oktivo.db.outages import DATABASE_DOWN, report_outage
from oktivo.db.threads import leave_pool, with_connection

Item = TypeVar("Item")
Answer = TypeVar("Answer")

LARGEST_BATCH = 500
# A commit costs as much as ten rows, so a batch waits for the other calls in flight. A call whose
# endpoint answers at once takes about this many turns of the loop. An idle turn is microseconds.
_MOST_TURNS_WAITED = 8
_MOST_SECONDS_WAITED = 0.005
_FULL_BATCH = 64


class CommitInDoubt(Unavailable):
    """The database failed during the commit, which may have gone through all the same."""

    def __init__(self, answer: Any) -> None:
        super().__init__(DATABASE_DOWN)
        self.answer = answer


@dataclass(slots=True)
class _Entry:
    handler: Callable[[list[Any]], Sequence[Any] | None]
    item: Any
    lock: str | tuple[str, ...]
    is_durable: bool
    done: asyncio.Future[Any]
    answer: Any = None
    reached_commit: bool = False

    @property
    def lock_names(self) -> tuple[str, ...]:
        return (self.lock,) if isinstance(self.lock, str) else self.lock


class Writer:
    def __init__(self, count_calls: Callable[[], int]) -> None:
        """`count_calls` gives the number of calls in flight, each of which is about to write."""
        self._loop = asyncio.get_running_loop()
        self._count_calls = count_calls
        self._waiting: list[_Entry] = []
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        # An executor's futures and locks would be a tenth of a lone call. An empty batch ends it.
        self._batches = SimpleQueue[list[_Entry]]()
        self._written: tuple[list[_Entry], list[Any]] = [], []
        # `call_soon_threadsafe` would wake the loop while this thread still holds the GIL.
        self._bell, self._ear = socket.socketpair()
        self._loop.add_reader(self._ear.fileno(), self._wake_callers)
        self._thread = Thread(target=self._work, name="oktivo-writer", daemon=True)
        self._thread.start()

    def submit(
        self,
        handler: Callable[[list[Item]], Sequence[Answer] | None],
        item: Item,
        *,
        lock: str | tuple[str, ...] = "",
        durable: bool = False,
    ) -> asyncio.Future[Answer]:
        """Queues the item for `handler` to write along with others, and returns the item's answer.

        Writes that share a name in `lock` never overlap, in any process. A `durable` write survives
        a power cut. The future raises `Unavailable` if the database is down.
        """
        done = self._loop.create_future()
        self._waiting.append(_Entry(handler, item, lock, durable, done))
        if self._is_idle.is_set():
            self._is_idle.clear()
            self._gather()
        return done

    async def close(self) -> None:
        while not self._is_idle.is_set():
            await self._is_idle.wait()
        self._batches.put([])
        await asyncio.to_thread(self._thread.join)
        self._loop.remove_reader(self._ear.fileno())
        self._bell.close()
        self._ear.close()

    def _gather(self) -> None:
        until = time.monotonic() + _MOST_SECONDS_WAITED
        self._loop.call_soon(self._hand_over, _MOST_TURNS_WAITED, until)

    def _hand_over(self, turns_left: int, until: float) -> None:
        expects_more = 0 < len(self._waiting) < min(self._count_calls(), _FULL_BATCH)
        if expects_more and turns_left and time.monotonic() < until:
            self._loop.call_soon(self._hand_over, turns_left - 1, until)
        elif batch := self._waiting[:LARGEST_BATCH]:
            del self._waiting[:LARGEST_BATCH]
            self._batches.put(batch)
        else:
            self._is_idle.set()

    def _work(self) -> None:
        leave_pool()
        while batch := self._batches.get():
            self._written = batch, _write(batch)
            self._bell.send(b"!")
        connections.close_all()

    def _wake_callers(self) -> None:
        self._ear.recv(1)
        (batch, answers), self._written = self._written, ([], [])
        for entry, answer in zip(batch, answers, strict=True):
            if entry.done.cancelled():
                continue
            if isinstance(answer, Exception):
                entry.done.set_exception(answer)
            else:
                entry.done.set_result(answer)
        # After the callers, so that their answers don't wait while the next batch is written.
        self._gather()


def _write(batch: list[_Entry]) -> list[Any]:
    """Each entry's answer, or its exception."""
    try:
        return with_connection(_commit, batch)
    except (OperationalError, InterfaceError) as error:
        report_outage(error)
        return [
            CommitInDoubt(entry.answer) if entry.reached_commit else Unavailable(DATABASE_DOWN)
            for entry in batch
        ]
    except Exception as error:
        if len(batch) == 1:
            return [error]
        # Write each entry alone, so that one bad row doesn't fail the others.
        return [answer for entry in batch for answer in _write([entry])]


def _commit(batch: list[_Entry]) -> list[Any]:
    groups: dict[Any, list[_Entry]] = {}
    for entry in batch:
        groups.setdefault(entry.handler, []).append(entry)
    database = connections["default"]
    if database.vendor == "sqlite":
        _set_durability(database, any(entry.is_durable for entry in batch))
    with transaction.atomic():
        # SQLite has only one writer at a time to begin with.
        if database.vendor == "postgresql":
            _lock(database, {name for entry in batch for name in entry.lock_names if name})
        for handler, entries in groups.items():
            if results := handler([entry.item for entry in entries]):
                for entry, answer in zip(entries, results, strict=True):
                    entry.answer = answer
        for entry in batch:
            entry.reached_commit = True
    return [entry.answer for entry in batch]


def _set_durability(database: Any, is_durable: bool) -> None:
    # Waiting for the disk on every log row would be most of a read's time.
    # The connection is part of it, since a failed commit can replace that.
    last_connection, was_durable = getattr(database, "durability", (None, None))
    is_new = last_connection is None or last_connection is not database.connection
    if is_new or was_durable != is_durable:
        with database.cursor() as cursor:
            cursor.execute(f"PRAGMA synchronous={'FULL' if is_durable else 'NORMAL'}")
            if is_new:
                # Each statement of many rows would copy the pages that it changes to a file.
                cursor.execute("PRAGMA temp_store=MEMORY")
                # A checkpoint copies each page once, however often it has changed since the last.
                cursor.execute("PRAGMA wal_autocheckpoint=4000")
        database.durability = (database.connection, is_durable)


def _lock(database: Any, names: set[str]) -> None:
    # Take the locks together and in order, so that two processes can't deadlock.
    if keys := sorted({zlib.crc32(name.encode()) for name in names}):
        with database.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(k) FROM unnest(%s::bigint[]) k", [keys])
