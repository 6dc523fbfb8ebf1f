"""Paces long work, such as a purge or an import, so that live calls don't wait for it."""

import gc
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
    """Wrap a CPU-bound loop in this. It pauses for as long as each item took to make and use.

    Otherwise a live call would wait for the interpreter after each of its reads and writes.
    """
    started = time.thread_time()
    for item in items:
        yield item
        # Sleeping in a transaction would prolong its locks. A rehearsal's has none.
        if not connection.in_atomic_block or is_rehearsing():
            time.sleep(time.thread_time() - started)
        started = time.thread_time()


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
