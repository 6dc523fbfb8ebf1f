"""A transaction whose commit survives a power cut."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


@contextmanager
def durable_transaction() -> Iterator[None]:
    """Use it outside any other transaction. SQLite's usual commits don't wait for the disk."""
    _set_synchronous("FULL")
    try:
        with transaction.atomic(durable=True):
            yield
    finally:
        _set_synchronous("NORMAL")


def _set_synchronous(level: str) -> None:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute(f"PRAGMA synchronous={level}")
