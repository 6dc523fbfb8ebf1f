"""Database connections for threads that run outside Django's request cycle."""

from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from django.db import close_old_connections, connection, connections

P = ParamSpec("P")
T = TypeVar("T")

# Runs a function that uses the database on a thread. Raises `Unavailable`.
Query = Callable[..., Coroutine[Any, Any, Any]]


_STATEMENT_SECONDS_FOR_CALLS = 5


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
