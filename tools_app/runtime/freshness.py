"""Reads an organization's revision, on every request, without the ORM or a thread.

The query always starts after it was asked for, so it sees every change committed before then.
"""

import asyncio
import sqlite3
from typing import Any

from django.db import connections

from logs_app.writer import DATABASE_DOWN, report_outage
from oktivo.accounts.models import Organization
from oktivo.core.errors import Unavailable

_TABLE = Organization._meta.db_table
# Stands for an organization when all that is asked is whether the database answers.
_NOBODY = ""


class SqliteRevisions:
    """In WAL mode a reader never waits for a writer, so this runs on the event loop."""

    def __init__(self) -> None:
        name = connections["default"].settings_dict["NAME"]
        self._database = sqlite3.connect(name, isolation_level=None, timeout=0.1)
        self._query = f"SELECT revision FROM {_TABLE} WHERE id = ?"

    async def read(self, organization_id: str) -> int:
        try:
            revision: int = self._database.execute(self._query, [organization_id]).fetchall()[0][0]
        except sqlite3.Error as error:
            report_outage(error)
            raise Unavailable(DATABASE_DOWN) from None
        return revision

    async def is_reachable(self) -> bool:
        try:
            self._database.execute(self._query, [_NOBODY]).fetchall()
        except sqlite3.Error as error:
            report_outage(error)
            return False
        return True

    async def close(self) -> None:
        self._database.close()


class PostgresRevisions:
    """Requests that arrive during one query share the next."""

    def __init__(self) -> None:
        self._database: Any = None
        self._waiting: list[tuple[str, asyncio.Future[int]]] = []
        self._asking: asyncio.Task[None] | None = None

    async def read(self, organization_id: str) -> int:
        answer: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((organization_id, answer))
        if self._asking is None:
            self._asking = asyncio.create_task(self._ask())
        return await answer

    async def is_reachable(self) -> bool:
        try:
            await self.read(_NOBODY)
        except Unavailable:
            return False
        return True

    async def close(self) -> None:
        database, self._database = self._database, None
        if database:
            await database.close()

    async def _ask(self) -> None:
        try:
            while self._waiting:
                waiting, self._waiting = self._waiting, []
                revisions = await self._fetch(list({name for name, _ in waiting}))
                for organization_id, answer in waiting:
                    if answer.done():
                        continue
                    if organization_id in revisions:
                        answer.set_result(revisions[organization_id])
                    else:
                        answer.set_exception(Unavailable(DATABASE_DOWN))
        finally:
            self._asking = None

    async def _fetch(self, organization_ids: list[str]) -> dict[str, int]:
        # These are only installed with the postgres extra.
        import psycopg

        from oktivo.postgres.base import AsyncConnection

        query = f"SELECT id, revision FROM {_TABLE} WHERE id = ANY(%s)"
        while True:
            is_reused = self._database is not None
            try:
                if not is_reused:
                    parameters = connections["default"].get_connection_params()
                    del parameters["cursor_factory"]
                    self._database = await AsyncConnection.connect(autocommit=True, **parameters)
                cursor = await self._database.execute(query, [organization_ids])
                return dict([(_NOBODY, 0), *await cursor.fetchall()])
            except psycopg.Error as error:
                await self.close()
                # A connection from before a restart fails once; a new one tells the truth.
                if not is_reused:
                    report_outage(error)
                    return {}


def open_revisions() -> SqliteRevisions | PostgresRevisions:
    return SqliteRevisions() if connections["default"].vendor == "sqlite" else PostgresRevisions()
