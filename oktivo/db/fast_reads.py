"""Reads one column of some rows by id, for the call path, where the ORM would cost too much.

A `Lookup` query always starts after it was asked for, so it sees every change committed by then.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import connections, models

from oktivo.core.errors import Unavailable
from oktivo.db.outages import DATABASE_DOWN, report_outage

T = TypeVar("T")


class Select(NamedTuple):
    sql: str
    parameters: list[Any]

    def for_sqlite(self) -> tuple[str, list[Any]]:
        return self.sql.replace("%s", "?"), self.parameters


def select_by_id(
    model: type[models.Model],
    column: str,
    ids: Collection[str],
    *,
    updated_after: datetime | None = None,
) -> Select:
    """A query whose rows are each an id and its value."""
    marks = ",".join(["%s"] * len(ids))
    sql = f'SELECT id, "{column}" FROM {model._meta.db_table} WHERE id IN ({marks})'
    if updated_after is None:
        return Select(sql, list(ids))
    # Text that both databases compare rightly. Asking Django would make a connection object anew
    # in each of the event loop's tasks.
    bound = updated_after.astimezone(UTC).isoformat(" ")
    return Select(f"{sql} AND updated_at > %s", [*ids, bound])


def fetch(select: Select) -> dict[str, Any]:
    return dict(fetch_rows(select))


def fetch_rows(select: Select) -> list[Any]:
    """On this thread's connection. For SQLite, Django's cursor would cost more than the query."""
    database = connections["default"]
    if database.vendor == "sqlite":
        database.ensure_connection()
        with database.wrap_database_errors:
            return list(database.connection.execute(*select.for_sqlite()))
    with database.cursor() as cursor:
        cursor.execute(*select)
        return list(cursor.fetchall())


class Lookup(Generic[T]):
    """One value by its key. Requests that arrive together, or during one query, share the next."""

    def __init__(self, select: Callable[[Collection[str]], Select], missing: T) -> None:
        self._select, self._missing = select, missing
        self._loop = asyncio.get_running_loop()
        self._driver = _Sqlite() if connections["default"].vendor == "sqlite" else _Postgres()
        self._waiting: list[tuple[str, asyncio.Future[T]]] = []
        self._asking: asyncio.Task[None] | None = None

    def read(self, key: str) -> asyncio.Future[T]:
        """The future raises `Unavailable` if the database is down."""
        answer: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append((key, answer))
        if self._asking is None:
            self._asking = self._loop.create_task(self._ask())
        return answer

    async def is_reachable(self) -> bool:
        try:
            await self.read("")
        except Unavailable:
            return False
        return True

    async def close(self) -> None:
        await self._driver.close()

    async def _ask(self) -> None:
        try:
            while self._waiting:
                waiting, self._waiting = self._waiting, []
                found = await self._driver.fetch(self._select({key for key, _ in waiting}))
                for key, answer in waiting:
                    if answer.done():
                        continue
                    if found is None:
                        answer.set_exception(Unavailable(DATABASE_DOWN))
                    else:
                        answer.set_result(found.get(key, self._missing))
        finally:
            self._asking = None


class _Sqlite:
    """In WAL mode a reader never waits for a writer, so this runs on the event loop."""

    def __init__(self) -> None:
        name = connections["default"].settings_dict["NAME"]
        self._database = sqlite3.connect(name, isolation_level=None, timeout=0.1)

    async def fetch(self, select: Select) -> dict[str, Any] | None:
        try:
            return dict(self._database.execute(*select.for_sqlite()))
        except sqlite3.Error as error:
            report_outage(error)
            return None

    async def close(self) -> None:
        self._database.close()


class _Postgres:
    def __init__(self) -> None:
        self._database: Any = None

    async def fetch(self, select: Select) -> dict[str, Any] | None:
        # These are only installed with the postgres extra.
        import psycopg

        from oktivo.db.postgres.base import TimedAsyncConnection

        while True:
            is_reused = self._database is not None
            try:
                if not is_reused:
                    parameters = connections["default"].get_connection_params()
                    del parameters["cursor_factory"]
                    self._database = await TimedAsyncConnection.connect(
                        autocommit=True, **parameters
                    )
                cursor = await self._database.execute(*select)
                return dict(await cursor.fetchall())
            except psycopg.Error as error:
                await self.close()
                # A connection from before a restart fails once, so only a new one's failure is an
                # outage.
                if not is_reused:
                    report_outage(error)
                    return None

    async def close(self) -> None:
        database, self._database = self._database, None
        if database:
            await database.close()
