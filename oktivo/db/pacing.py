"""Paces long work, such as a purge or an import, so that live calls don't wait for it."""

import gc
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django.db import OperationalError, connection, models

from oktivo.db.rehearsal import is_rehearsing

T = TypeVar("T")

# On SQLite, live calls wait for each batch, and for several times as long as it takes.
_ROWS_PER_PURGE = {"sqlite": 50, "postgresql": 500}
# SQLite's longest sleep between tries is 0.1 s.
_LONGEST_PAUSE_SECONDS = 0.2
# Live calls can't commit while a checkpoint waits for readers.
_CHECKPOINT_WAIT_MS = 100
_USUAL_OLDER_THRESHOLD, _NEVER = gc.get_threshold()[1], 2**30
# The CPU time that long work takes between pauses, and how many times as long it may then pause.
_TURN_SECONDS, _MOST_PAUSES = 0.001, 3
_LONGEST_STEP_SECONDS = 0.005
# More than passes between reading two clocks, and less than a thread takes to wake.
_NOISE_SECONDS = 0.00001


class _Turn(threading.local):
    """The CPU time of this thread, and of all the others, when it last looked."""

    own = others = 0.0

    def have_others_run(self) -> bool:
        """Since this was last asked."""
        before, self.others = self.others, time.process_time() - time.thread_time()
        return self.others - before > _NOISE_SECONDS


_turn = _Turn()


@contextmanager
def pause_after() -> Iterator[None]:
    """Wrap a large transaction in this. It pauses afterwards, so that live calls get a turn.

    They share the interpreter and, on SQLite, a lock that keeps no queue. A writer that finds it
    taken sleeps, for longer each time, and tries again, so it would miss every short gap.
    """
    started = time.monotonic()
    yield
    if connection.in_atomic_block:
        return
    pause = min(2 * (time.monotonic() - started), _LONGEST_PAUSE_SECONDS)
    resume_at = time.monotonic() + pause
    if connection.vendor == "sqlite":
        # Left to SQLite, a call's commit would have to copy these pages from the write-ahead log.
        # What was committed stays so even if this fails, as on a full disk.
        with suppress(OperationalError), connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
    time.sleep(max(0, resume_at - time.monotonic()))


def empty_write_ahead_log() -> bool:
    """SQLite's log keeps copies of deleted rows. False if another connection was in the way."""
    if connection.vendor != "sqlite":
        return True
    with connection.cursor() as cursor:
        [usual_wait] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={_CHECKPOINT_WAIT_MS}")
        try:
            is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual_wait}")
    return not is_busy


def paced(items: Iterable[T]) -> Iterator[T]:
    """Wrap a CPU-bound loop in this. It gives way after each item."""
    for item in items:
        yield item
        give_way()


def give_way() -> None:
    """Pauses while other threads want to run, and costs nothing on an idle server.

    Otherwise a live call would wait for the interpreter after each of its reads and writes.
    """
    own = time.thread_time()
    if (worked := own - _turn.own) < _TURN_SECONDS or _holds_up_calls():
        return
    _turn.own = own
    for _ in range(_MOST_PAUSES):
        if not _turn.have_others_run():
            break
        time.sleep(min(worked, _LONGEST_STEP_SECONDS))


def _holds_up_calls() -> bool:
    """Calls wait for SQLite's write lock, but not for the rows that PostgreSQL locks."""
    return connection.vendor == "sqlite" and connection.in_atomic_block and not is_rehearsing()


@contextmanager
def postpone_long_collections() -> Iterator[None]:
    """Decorate a function that holds thousands of objects with this. Only new ones are collected.

    Every thread stops for a collection, and one of older objects would walk them all.
    """
    young = gc.get_threshold()[0]
    gc.set_threshold(young, _NEVER)
    try:
        yield
    finally:
        # Even if another thread isn't done, or overlapping work could postpone them for good.
        gc.set_threshold(young, _USUAL_OLDER_THRESHOLD)


def purge(rows: models.QuerySet[Any]) -> int:
    """Deletes in small transactions, so that live calls never wait long for the write lock."""
    total, size = 0, _ROWS_PER_PURGE[connection.vendor]
    while ids := list(rows.values_list("pk", flat=True)[:size]):
        with pause_after():
            rows.filter(pk__in=ids).delete()
        total += len(ids)
    return total
