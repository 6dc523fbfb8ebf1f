"""Reads one column of some rows by their ids, where building a queryset would cost the most."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import connection, models


class Select(NamedTuple):
    sql: str
    parameters: list[Any]


def select_by_id(
    model: type[models.Model],
    column: str,
    ids: Collection[str],
    *,
    updated_after: datetime | None = None,
) -> Select:
    """Each row that it finds is an id and its value."""
    marks = ",".join(["%s"] * len(ids))
    sql = f'SELECT id, "{column}" FROM {model._meta.db_table} WHERE id IN ({marks})'
    if updated_after is None:
        return Select(sql, list(ids))
    # Text that both databases compare rightly. Asking Django would make a connection object anew
    # in each of the event loop's tasks.
    bound = updated_after.astimezone(UTC).isoformat(" ")
    return Select(f"{sql} AND updated_at > %s", [*ids, bound])


def fetch(select: Select) -> dict[str, Any]:
    with connection.cursor() as cursor:
        cursor.execute(*select)
        return dict(cursor.fetchall())
