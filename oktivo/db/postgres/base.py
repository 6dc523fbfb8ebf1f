"""Django's backend, made to give up on a database that hangs and to outlive one that restarts.

Nothing is set for a session or at start-up, since a pooler such as PgBouncer gives each transaction
whichever session is free. A transaction sets its own limits, and the client cancels any statement
outside one.
"""

from collections.abc import Generator, Sized
from contextlib import suppress
from time import monotonic
from typing import Any

import psycopg
from django.db.backends.postgresql import base, operations
from psycopg_pool import ConnectionPool

_SILENCE = "PostgreSQL didn't answer in time"
# The client waits a little longer, so that a live server cancels the statement and says why.
_MARGIN_SECONDS = 2
_SECONDS_TO_CANCEL = 0.5
_VALUES_PER_STATEMENT = 500


Steps = Generator[Any, Any, Any]


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server enforces no `statement_timeout`, so the client keeps time too."""

    patience: float | None = 5

    def wait(self, gen: Steps, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(_within(self.patience, gen), *args, **kwargs)
        except _Overdue:
            # Closing alone would leave the server waiting for a lock, for as long as it is held.
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=_SECONDS_TO_CANCEL)
            self.pgconn.finish()
            raise psycopg.OperationalError(_SILENCE) from None


class TimedAsyncConnection(psycopg.AsyncConnection[Any]):
    """Under `asyncio.timeout`, psycopg would spend ten more seconds trying to cancel."""

    async def wait(self, gen: Steps, *args: Any, **kwargs: Any) -> Any:
        try:
            return await super().wait(_within(3, gen), *args, **kwargs)
        except _Overdue:
            with suppress(psycopg.Error):
                await self.cancel_safe(timeout=_SECONDS_TO_CANCEL)
            raise psycopg.OperationalError(_SILENCE) from None


class _Overdue(Exception):
    pass


def _within(seconds: float | None, steps: Steps) -> Steps:
    """While the socket is silent, psycopg still resumes an operation ten times a second."""
    started, ready = monotonic(), None
    try:
        while True:
            wanted = steps.send(ready)
            ready = yield wanted
            if not ready and seconds and monotonic() - started > seconds:
                raise _Overdue
    except StopIteration as end:
        return end.value


class DatabaseOperations(operations.DatabaseOperations):
    def bulk_batch_size(self, fields: Sized, objs: Sized) -> int:
        """Python builds each statement, and a bulk action can give way only between two."""
        return max(1, _VALUES_PER_STATEMENT // max(1, len(fields)))


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations

    def get_new_connection(self, conn_params: dict[str, Any]) -> TimedConnection:
        if self.pool:
            connection = self._borrow(conn_params)
        else:
            self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            connection = TimedConnection.connect(**conn_params)
        connection.patience = self.settings_dict["STATEMENT_SECONDS"] + _MARGIN_SECONDS
        return connection

    def prepare_database(self) -> None:
        """Runs before migrations, which must have no time limit."""
        self.ensure_connection()
        self.connection.patience = None

    def _set_autocommit(self, autocommit: bool) -> None:
        """Django turns it off to begin each outermost `atomic` block."""
        with self.wrap_database_errors:
            self.connection.autocommit = autocommit
            if not autocommit:
                seconds = self.settings_dict["STATEMENT_SECONDS"] if self.connection.patience else 0
                self.connection.execute(
                    f"SET LOCAL statement_timeout = '{seconds}s'; "
                    # A process that freezes must not keep its locks from the others.
                    "SET LOCAL idle_in_transaction_session_timeout = '60s'"
                )

    def _borrow(self, conn_params: dict[str, Any]) -> TimedConnection:
        connection: TimedConnection = super().get_new_connection(conn_params)
        connection.patience = TimedConnection.patience
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.Error:
            # After a restart every pooled connection is dead. The pool would find one every few
            # seconds.
            pool: Any = self.pool
            pool.putconn(connection)
            pool.drain()
            connection = super().get_new_connection(conn_params)
        return connection
