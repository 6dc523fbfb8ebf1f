"""Database plumbing that every app shares."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from django.db import close_old_connections, connection, models
from pydantic_core import from_json

from oktivo.core.jsonvalue import Json, json_text

P = ParamSpec("P")
T = TypeVar("T")


class JsonTextField(models.Field[Any, Any]):
    """JSON kept as text: PostgreSQL's jsonb reorders keys and refuses NUL characters."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else from_json(value)

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None else json_text(value)


def with_connection(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Use the ORM on a thread of our own, where no request cycle tidies up after us."""
    try:
        return work(*args, **kwargs)
    finally:
        # A SQLite connection can't go stale, and opening one costs more than most queries.
        if connection.vendor != "sqlite":
            close_old_connections()
