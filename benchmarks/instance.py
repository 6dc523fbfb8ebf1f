"""An Oktivo of a benchmark's own: its command, its settings, its first key and its database."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg

ROOT = Path(__file__).parent.parent
OKTIVO = [sys.executable, str(ROOT / "manage.py")]


def make_environment(data_dir: Path, database_url: str, endpoint: str) -> dict[str, str]:
    """With none of the caller's own settings, which could lead to a real install."""
    return {name: value for name, value in os.environ.items() if not name.startswith("OKTIVO_")} | {
        "OKTIVO_DATA_DIR": str(data_dir),
        "OKTIVO_DATABASE_URL": database_url,
        "OKTIVO_ALLOWED_TARGETS": endpoint.removeprefix("http://"),
    }


def make_key(env: dict[str, str], oktivo: Sequence[str] = OKTIVO) -> str:
    setup = [*oktivo, "setup", "--org", "Benchmark", "--email", "admin@example.com", "--json"]
    return str(json.loads(subprocess.check_output(setup, env=env))["apiKey"])


def read_logs(env: dict[str, str], columns: str) -> list[Any]:
    url, file = env["OKTIVO_DATABASE_URL"], Path(env["OKTIVO_DATA_DIR"], "oktivo.sqlite3")
    with closing(psycopg.connect(url) if url else sqlite3.connect(file)) as database:
        return database.execute(f"SELECT {columns} FROM logs_app_calllog").fetchall()
