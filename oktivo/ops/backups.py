"""Copies the database as it stood at one moment, without holding up the server."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.core.management import CommandError
from django.db import connection

from oktivo.config.datadir import temporary_file_beside


def back_up(target: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if target.exists():
        raise CommandError(f"{target} already exists. Name a new file")
    if not target.parent.is_dir():
        raise CommandError(f"There is no folder {target.parent}")
    with temporary_file_beside(target) as draft:
        (_copy_sqlite if connection.vendor == "sqlite" else _dump_postgres)(draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.rename(target)


def refuse_pooler() -> None:
    """pg_dump empties its session's `search_path`, and a pooler would pass that on to calls."""
    if connection.vendor == "sqlite":
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        # A pooler makes up the process id that it greets a client with.
        if cursor.fetchone()[0] != connection.connection.info.backend_pid:
            raise CommandError(
                "OKTIVO_DATABASE_URL seems to name a pooler, whose other clients pg_dump would "
                "break. Name PostgreSQL itself for this command, or add --direct if it does"
            )


def _copy_sqlite(draft: Path) -> None:
    source = Path(connection.settings_dict["NAME"])
    if not source.is_file():
        raise CommandError(f"There is no database at {source}. Is OKTIVO_DATA_DIR set?")
    with connection.wrap_database_errors, closing(sqlite3.connect(source)) as database:
        # Unlike a copy of its pages, this leaves out what has been deleted.
        database.execute("VACUUM INTO ?", [str(draft)])


def _dump_postgres(draft: Path) -> None:
    if not shutil.which("pg_dump"):
        raise CommandError("pg_dump isn't installed. It comes with PostgreSQL's client programs")
    # pg_dump takes psql's connection arguments, which keep the password off the command line.
    (_, *where), env = connection.client.settings_to_cmd_args_env(connection.settings_dict, [])
    dump = subprocess.run(
        ["pg_dump", "--format=custom", "--no-password", f"--file={draft}", *where],
        env={"PGCONNECT_TIMEOUT": "10", **os.environ, **(env or {})},
        capture_output=True,
        text=True,
    )
    if dump.returncode:
        raise CommandError(f"No backup was made. {dump.stderr.strip()}")
