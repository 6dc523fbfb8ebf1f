"""Notes the rows that a function read, to tell cheaply whether running it again would differ.

Every query is noted, so neither a loader nor an action has to declare what depends on what.
"""

import hashlib
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Generic, NamedTuple, TypeVar, TypeVarTuple

from django.db import connection

from oktivo.core.bounded_cache import BoundedCache

T = TypeVar("T")
Args = TypeVarTuple("Args")

_MOST_KEPT = 2048


class _Read(NamedTuple):
    sql: str
    parameters: Any
    digest: bytes


@dataclass(frozen=True, slots=True)
class Snapshot(Generic[T]):
    value: T
    # None if making the value also wrote, which must not be repeated.
    reads: Sequence[_Read] | None

    def is_current(self) -> bool:
        """Runs the same SQL again. Nearly all of a load's cost is building it, and its objects."""
        if self.reads is None:
            return False
        for sql, parameters, digest in self.reads:
            with connection.cursor() as cursor:
                cursor.execute(sql, parameters)
                if _digest(cursor.fetchall()) != digest:
                    return False
        return True


def take_snapshot(load: Callable[..., T], *args: Any) -> Snapshot[T]:
    """What `load` returns must follow from its arguments and the rows that it reads."""
    reads: list[_Read] = []
    writes: list[str] = []

    def note(
        execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any
    ) -> Any:
        result = execute(sql, parameters, many, context)
        if sql.startswith("SELECT"):
            wrapper = context["cursor"]
            wrapper.cursor = fetched = _FetchedCursor(wrapper.cursor)
            reads.append(_Read(sys.intern(sql), parameters, _digest(fetched.rows)))
        else:
            writes.append(sql)
        return result

    with connection.execute_wrapper(note):
        value = load(*args)
    return Snapshot(value, None if writes else reads)


def keep_snapshots(load: Callable[[*Args], T]) -> Callable[[*Args], T]:
    """Spares a frequent read the building of its queries. They still run, so it is never stale.

    Threads share the value, so it must be immutable.
    """
    kept, lock = BoundedCache[tuple[*Args], Snapshot[T]](_MOST_KEPT), threading.Lock()

    @wraps(load)
    def read(*args: *Args) -> T:
        with lock:
            snapshot = kept.get(args)
        if not (snapshot and snapshot.is_current()):
            snapshot = take_snapshot(load, *args)
            with lock:
                kept.put(args, snapshot)
        return snapshot.value

    return read


class _FetchedCursor:
    """Hands the ORM the very rows that were noted, since a second query could find others."""

    def __init__(self, cursor: Any) -> None:
        self.rows: list[Any] = cursor.fetchall()
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        # Django's query log reads the driver's own attributes.
        return getattr(self._cursor, name)

    def fetchone(self) -> Any:
        return self.rows.pop(0) if self.rows else None

    def fetchall(self) -> list[Any]:
        return self.fetchmany(len(self.rows))

    def fetchmany(self, size: int) -> list[Any]:
        taken, self.rows = self.rows[:size], self.rows[size:]
        return taken


def _digest(rows: list[Any]) -> bytes:
    return hashlib.blake2b(repr(rows).encode(), digest_size=16).digest()
