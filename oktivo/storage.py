"""Database plumbing that every app shares."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from typing import Any, ParamSpec, TypeVar

from django.db import close_old_connections, connection, connections, models
from django.db.models.base import ModelState
from pydantic_core import from_json

from oktivo.core.jsonvalue import Json, json_text

P = ParamSpec("P")
T = TypeVar("T")
M = TypeVar("M", bound=models.Model)

# The driver caches a statement for each size, with the rows that it last held.
_ROWS_PER_STATEMENT = 32
# On SQLite, live calls wait for each batch, and for several times as long as it takes.
_ROWS_PER_PURGE = {"sqlite": 50, "postgresql": 500}
# SQLite's longest sleep between tries is 0.1 s.
_LONGEST_PAUSE_SECONDS = 0.2
_STATEMENT_SECONDS_FOR_CALLS = 5


class JsonTextField(models.Field[Any, Any]):
    """JSON kept as text: PostgreSQL's jsonb reorders keys and refuses NUL characters."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else from_json(value)

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None else json_text(value)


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


def new_row(model: type[M], **columns: Any) -> M:
    """`model(**columns)` for the call path, at a fraction of its cost. Name every column."""
    row = object.__new__(model)
    row.__dict__ = columns
    row._state = ModelState()
    return row


def upsert(rows: Sequence[models.Model], changing: tuple[str, ...] = ()) -> None:
    """`bulk_create(update_conflicts=True)` for the call path, at a fraction of its cost.

    Given `changing`, a row that exists has only those columns replaced, which spares its indexes.
    """
    if not rows:
        return
    database = connections["default"]
    fields, read, head, tail = _upsert_plan(type(rows[0]), changing)
    adapters = {
        "DateTimeField": database.ops.adapt_datetimefield_value,
        "JsonTextField": json_text,
    }
    adapted = [
        (index, adapt)
        for index, field in enumerate(fields)
        if (adapt := adapters.get(type(field).__name__))
    ]
    # One statement may not touch a row twice.
    rows = list({row.pk: row for row in rows}.values())
    marks = f"({','.join(['%s'] * len(fields))})"
    with database.cursor() as cursor:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            chunk, parameters = rows[start : start + _ROWS_PER_STATEMENT], []
            for row in chunk:
                values = list(read(row))
                for index, adapt in adapted:
                    values[index] = adapt(values[index])
                parameters += values
            cursor.execute(f"{head} {','.join([marks] * len(chunk))} {tail}", parameters)


@cache
def _upsert_plan(
    model: type[models.Model], changing: tuple[str, ...]
) -> tuple[Sequence[Any], Any, str, str]:
    fields = model._meta.concrete_fields
    columns = [f'"{field.column}"' for field in fields]
    replaced = changing or [field.column for field in fields if not field.primary_key]
    updates = ",".join(f'"{column}"=excluded."{column}"' for column in replaced)
    return (
        fields,
        attrgetter(*(field.attname for field in fields)),
        f'INSERT INTO "{model._meta.db_table}" ({",".join(columns)}) VALUES',
        f'ON CONFLICT ("{model._meta.pk.column}") DO UPDATE SET {updates}',
    )


@contextmanager
def leaving_room() -> Iterator[None]:
    """Around one of a long run of transactions, so that live calls get their turn between them.

    They share the interpreter and, on SQLite, a lock that keeps no queue. A writer that finds
    it taken sleeps, for longer each time, and tries again, so it would miss every short gap.
    """
    started = time.monotonic()
    yield
    if not connection.in_atomic_block:
        time.sleep(min(2 * (time.monotonic() - started), _LONGEST_PAUSE_SECONDS))


def purge(rows: models.QuerySet[Any]) -> int:
    """Deletes in small transactions, so that live calls never wait long for the write lock."""
    total, size = 0, _ROWS_PER_PURGE[connection.vendor]
    while ids := list(rows.values_list("pk", flat=True)[:size]):
        with leaving_room():
            rows.filter(pk__in=ids).delete()
        total += len(ids)
    return total
