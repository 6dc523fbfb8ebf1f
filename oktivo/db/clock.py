"""The one clock that all processes share, for deciding which of two things came first."""

from datetime import UTC, datetime

from django.db import connection


def database_now() -> datetime:
    # SQLite has no clock of its own, and all its processes are on one machine.
    if connection.vendor == "sqlite":
        return datetime.now(UTC)
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        now: datetime = cursor.fetchone()[0]
        return now
