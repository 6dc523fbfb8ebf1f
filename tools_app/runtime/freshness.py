"""Reads an organization's revision, on every request, without the ORM or a thread.

The query always starts after it was asked for, so it sees every change committed before then.
"""

import asyncio
import sqlite3
from contextlib import suppress
from typing import Any

from django.db import connections

from logs_app.writer import DATABASE_DOWN, report_outage
from oktivo.accounts.models import Organization
from oktivo.core.errors import Unavailable

_SELECT = f"SELECT id, revision FROM {Organization._meta.db_table} WHERE id"
# Stands for an organization when all that is asked is whether the database answers.
_NOBODY = ""


class Revisions:
    """Requests that arrive together, or during one query, share the next."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._driver = _Sqlite() if connections["default"].vendor == "sqlite" else _Postgres()
        self._waiting: list[tuple[str, asyncio.Future[int]]] = []
        self._asking: asyncio.Task[None] | None = None

    def read(self, organization_id: str) -> asyncio.Future[int]:
        answer: asyncio.Future[int] = self._loop.create_future()
        self._waiting.append((organization_id, answer))
        if self._asking is None:
            self._asking = self._loop.create_task(self._ask())
        return answer

    async def is_reachable(self) -> bool:
        with suppress(Unavailable):
            await self.read(_NOBODY)
            return True
        return False

    async def close(self) -> None:
        await self._driver.close()

    async def _ask(self) -> None:
        try:
            while self._waiting:
                waiting, self._waiting = self._waiting, []
                rows = await self._driver.fetch(list({name for name, _ in waiting}))
                revisions = {} if rows is None else dict([(_NOBODY, 0), *rows])
                for organization_id, answer in waiting:
                    if answer.done():
                        continue
                    if organization_id in revisions:
                        answer.set_result(revisions[organization_id])
                    else:
                        answer.set_exception(Unavailable(DATABASE_DOWN))
        finally:
            self._asking = None


class _Sqlite:
    """In WAL mode a reader never waits for a writer, so this runs on the event loop."""

    def __init__(self) -> None:
        name = connections["default"].settings_dict["NAME"]
        self._database = sqlite3.connect(name, isolation_level=None, timeout=0.1)

    async def fetch(self, ids: list[str]) -> list[tuple[str, int]] | None:
        try:
            return self._database.execute(
                f"{_SELECT} IN ({','.join('?' * len(ids))})", ids
            ).fetchall()
        except sqlite3.Error as error:
            report_outage(error)
            return None

    async def close(self) -> None:
        self._database.close()


class _Postgres:
    def __init__(self) -> None:
        self._database: Any = None

    async def fetch(self, ids: list[str]) -> list[tuple[str, int]] | None:
        # These are only installed with the postgres extra.
        import psycopg

        from oktivo.postgres.base import AsyncConnection

        while True:
            is_reused = self._database is not None
            try:
                if not is_reused:
                    parameters = connections["default"].get_connection_params()
                    del parameters["cursor_factory"]
                    self._database = await AsyncConnection.connect(autocommit=True, **parameters)
                cursor = await self._database.execute(f"{_SELECT} = ANY(%s)", [ids])
                return list(await cursor.fetchall())
            except psycopg.Error as error:
                await self.close()
                # A connection from before a restart fails once; a new one tells the truth.
                if not is_reused:
                    report_outage(error)
                    return None

    async def close(self) -> None:
        database, self._database = self._database, None
        if database:
            await database.close()
