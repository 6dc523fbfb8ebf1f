"""Makes and saves rows by the thousand, at a fraction of the ORM's cost.

Only for the call path and for rollups. Everything else uses `bulk_create`.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from django.db import connections, models
from django.db.models.base import ModelState
from msgspec import to_builtins

from oktivo.core.jsonvalue import json_text
from oktivo.db.fields import JsonTextField, StoredModelField

M = TypeVar("M", bound=models.Model)

# SQLite's driver caches a statement for each size, with the rows that it last held.
_ROWS_PER_STATEMENT = 32


def new_row(model: type[M], columns: dict[str, Any]) -> M:
    """`model(**columns)`, but every column must be named, and the row keeps the dictionary."""
    row = object.__new__(model)
    row.__dict__ = columns
    row._state = ModelState()
    return row


def upsert(rows: Sequence[models.Model], changing: tuple[str, ...] = ()) -> None:
    """`bulk_create(update_conflicts=True)`, for rows that have no deferred field.

    Given `changing`, a row that exists has only those fields replaced, which spares its indexes.
    """
    if not rows:
        return
    database = connections["default"]
    table = _table(type(rows[0]), changing, database.vendor)
    records = table.read(rows)
    if database.vendor == "sqlite":
        _write_to_sqlite(database, table, records)
    else:
        _write_to_postgres(database, table, records)


class _Table:
    def __init__(self, model: type[models.Model], changing: tuple[str, ...], vendor: str) -> None:
        fields: Sequence[Any] = model._meta.concrete_fields
        self.name = f'"{model._meta.db_table}"'
        self.columns = [field.column for field in fields]
        self.column_list = ",".join(f'"{column}"' for column in self.columns)
        replaced = [
            field.column
            for field in fields
            if (field.attname in changing if changing else not field.primary_key)
        ]
        updates = ",".join(f'"{column}"=excluded."{column}"' for column in replaced)
        self.on_conflict = f'ON CONFLICT ("{model._meta.pk.column}") DO UPDATE SET {updates}'
        adapters: dict[type, Callable[[Any], str | None]] = {JsonTextField: json_text}
        if vendor == "sqlite":
            adapters[models.DateTimeField] = _sqlite_datetime
        else:
            adapters[models.BinaryField] = lambda value: f"\\x{value.hex()}"
        self._key = model._meta.pk.attname
        self._values_of = itemgetter(*(field.attname for field in fields))
        self._adapted = [
            (index, adapt)
            for index, field in enumerate(fields)
            if (adapt := adapters.get(type(field)))
        ]
        self._adapted += [
            (index, field.get_prep_value)
            for index, field in enumerate(fields)
            if isinstance(field, StoredModelField)
        ]

    def read(self, rows: Sequence[models.Model]) -> list[list[Any]]:
        # One statement may not touch a row twice.
        latest = {columns[self._key]: columns for columns in map(vars, rows)}
        records = [[*self._values_of(columns)] for columns in latest.values()]
        for index, adapt in self._adapted:
            for record in records:
                if record[index] is not None:
                    record[index] = adapt(record[index])
        return records


_table = cache(_Table)


def _write_to_sqlite(database: Any, table: _Table, records: list[list[Any]]) -> None:
    """Bypasses Django's cursor, which would rewrite each placeholder of each statement."""
    database.ensure_connection()
    with database.wrap_database_errors:
        for start in range(0, len(records), _ROWS_PER_STATEMENT):
            chunk = records[start : start + _ROWS_PER_STATEMENT]
            values = list(chain.from_iterable(chunk))
            database.connection.execute(_sqlite_statement(table, len(chunk)), values)


@cache
def _sqlite_statement(table: _Table, rows: int) -> str:
    values = ",".join([f"({','.join('?' * len(table.columns))})"] * rows)
    return f"INSERT INTO {table.name} ({table.column_list}) VALUES {values} {table.on_conflict}"


def _write_to_postgres(database: Any, table: _Table, records: list[list[Any]]) -> None:
    """Sends the rows as one JSON parameter, since psycopg quotes each parameter in Python."""
    objects = [dict(zip(table.columns, record, strict=True)) for record in records]
    with database.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table.name} ({table.column_list}) SELECT {table.column_list} "
            f"FROM json_populate_recordset(NULL::{table.name}, %s) {table.on_conflict}",
            [json_text(objects)],
        )


def _sqlite_datetime(moment: datetime) -> str:
    """Formats a datetime as Django stores it in SQLite, in a fifth of `isoformat`'s time."""
    written: str = to_builtins(moment.astimezone(UTC))
    return written.removesuffix("Z").replace("T", " ")
