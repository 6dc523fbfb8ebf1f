"""Database plumbing that every app shares."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

from django.db import OperationalError, close_old_connections, connection, connections, models
from django.db.models import lookups
from pydantic_core import from_json

from oktivo.core.jsonvalue import Json, json_text
from oktivo.core.stored import StoredShape

P = ParamSpec("P")
T = TypeVar("T")

# On SQLite, live calls wait for each batch, and for several times as long as it takes.
_ROWS_PER_PURGE = {"sqlite": 50, "postgresql": 500}
# SQLite's longest sleep between tries is 0.1 s.
_LONGEST_PAUSE_SECONDS = 0.2
_STATEMENT_SECONDS_FOR_CALLS = 5
# Live calls can't commit while a checkpoint waits for readers.
_CHECKPOINT_WAIT_MS = 100


class JsonTextField(models.Field[Any, Any]):
    """JSON kept as text: PostgreSQL's jsonb reorders keys and refuses NUL characters."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else from_json(value)

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None else json_text(value)


@models.Field.register_lookup
class IContains(lookups.IContains):
    """SQLite's LIKE ignores the case of A to Z only, so "élise" wouldn't find "Élise"."""

    def as_sqlite(self, *args: Any) -> Any:
        if isinstance(self.rhs, str) and not self.rhs.isascii():
            return lookups.IRegex(self.lhs, re.escape(self.rhs)).as_sql(*args)
        return self.as_sql(*args)


class StoredShapeField(JsonTextField):
    """A shape's fields, which read as this release knows them whichever release stored them."""

    def __init__(self, shape: StoredShape[Any]) -> None:
        super().__init__(default=dict)
        self.shape = shape

    def deconstruct(self) -> Any:
        # A migration must see the JSON as it is, and not as a later release reads it.
        name, _, args, kwargs = super().deconstruct()
        return name, "oktivo.storage.JsonTextField", args, kwargs

    def clone(self) -> Any:
        return JsonTextField(default=dict)

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else self.shape.read(from_json(value))

    def get_prep_value(self, value: Json) -> str | None:
        return super().get_prep_value(value and self.shape.write(value))


def with_connection(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Uses the ORM on a thread of our own, where no request cycle tidies up after us."""
    try:
        return work(*args, **kwargs)
    finally:
        # A SQLite connection can't go stale, and opening one costs more than most queries.
        if connection.vendor != "sqlite":
            close_old_connections()


def leave_pool() -> None:
    """Gives this thread a connection of its own, which pages and jobs can't keep it waiting for."""
    pooled = connections["default"]
    if pooled.vendor == "postgresql":
        connections["default"] = own = pooled.copy()
        del own.settings_dict["OPTIONS"]["pool"]
        own.settings_dict.update(
            CONN_MAX_AGE=None,
            CONN_HEALTH_CHECKS=True,
            STATEMENT_SECONDS=_STATEMENT_SECONDS_FOR_CALLS,
        )


@contextmanager
def leaving_room() -> Iterator[None]:
    """Around a large transaction, or each of a long run, so that live calls get their turn after.

    They share the interpreter and, on SQLite, a lock that keeps no queue. A writer that finds
    it taken sleeps, for longer each time, and tries again, so it would miss every short gap.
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
    """For a long loop that computes: after each item, live calls get the interpreter for as long.

    Otherwise a call would wait 5 ms for it after each of its reads and writes.
    """
    for item in items:
        started = time.thread_time()
        yield item
        if not connection.in_atomic_block:
            time.sleep(time.thread_time() - started)


def purge(rows: models.QuerySet[Any]) -> int:
    """Deletes in small transactions, so that live calls never wait long for the write lock."""
    total, size = 0, _ROWS_PER_PURGE[connection.vendor]
    while ids := list(rows.values_list("pk", flat=True)[:size]):
        with leaving_room():
            rows.filter(pk__in=ids).delete()
        total += len(ids)
    return total
