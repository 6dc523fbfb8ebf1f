"""An Oktivo of a benchmark's own: its command, its settings, its first key and its database."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
import psycopg

from benchmarks.ports import free_port
from benchmarks.processes import run_server

ROOT = Path(__file__).parent.parent
OKTIVO = [sys.executable, str(ROOT / "manage.py")]


def make_environment(data_dir: Path, database_url: str, endpoint: str) -> dict[str, str]:
    """With none of the caller's own settings, which could lead to a real install."""
    return {name: value for name, value in os.environ.items() if not name.startswith("OKTIVO_")} | {
        "OKTIVO_DATA_DIR": str(data_dir),
        "OKTIVO_DATABASE_URL": database_url,
        # Sample tools name public hosts, which must never be reached.
        "OKTIVO_WARM_UP": "loopback",
        "OKTIVO_ALLOWED_TARGETS": endpoint.removeprefix("http://"),
    }


def make_key(env: dict[str, str], oktivo: Sequence[str] = OKTIVO) -> str:
    setup = [*oktivo, "setup", "--org", "Benchmark", "--email", "admin@example.com", "--json"]
    return str(json.loads(subprocess.check_output(setup, env=env))["apiKey"])


def check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


@contextmanager
def run_oktivo(code: Path, folder: Path, env: dict[str, str]) -> Iterator[tuple[int, httpx.Client]]:
    """Serves that checkout on a new install. Gives its process id, and a client of its API."""
    oktivo, port = [sys.executable, str(code / "manage.py")], free_port()
    headers = {"Authorization": f"Bearer {make_key(env, oktivo)}"}
    url = f"http://127.0.0.1:{port}/api/v1"
    with (
        run_server([*oktivo, "serve", "--port", str(port)], port, folder / "log", env) as pid,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api,
    ):
        yield pid, api


def read_logs(env: dict[str, str], columns: str) -> list[Any]:
    return query_database(env, f"SELECT {columns} FROM logs_app_calllog")


def query_database(env: dict[str, str], sql: str) -> list[Any]:
    return list(stream_database(env, sql))


def stream_database(env: dict[str, str], sql: str) -> Iterator[Any]:
    url, file = env["OKTIVO_DATABASE_URL"], Path(env["OKTIVO_DATA_DIR"], "oktivo.sqlite3")
    with closing(psycopg.connect(url) if url else sqlite3.connect(file)) as database:
        yield from database.execute(sql)
