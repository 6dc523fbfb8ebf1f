"""A seeded install that a run may spoil, and a real server on it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

from benchmarks.instance import ROOT
from benchmarks.ports import free_port
from benchmarks.processes import run_postgres, run_server
from benchmarks.wide.timing import Meter

INTERNAL_SECRET = "internal-secret-for-the-benchmark"

_SMALL = ["--logs", "1000", "--tools", "50", "--agents", "10"]


@dataclass(frozen=True)
class Server:
    url: str
    ready_ms: float
    meter: Meter


@contextmanager
def open_install(
    folder: Path, *, kept: Path | None, postgres: str | None, small: bool
) -> Iterator[dict[str, str]]:
    """What the seed printed. This process and its children then belong to a copy of the install."""
    for name in [name for name in os.environ if name.startswith("OKTIVO_")]:
        del os.environ[name]
    # Sample tools name public hosts, which must never be reached.
    os.environ["OKTIVO_WARM_UP"] = "loopback"
    with ExitStack() as stack:
        url = stack.enter_context(run_postgres()) if postgres == "" else postgres or ""
        source = (kept or folder / "seeded").absolute()
        os.environ.update(OKTIVO_DATA_DIR=str(source), OKTIVO_DATABASE_URL=url)
        if not (summary := source / "seed.json").exists():
            command = [sys.executable, "-m", "benchmarks.seed", *(_SMALL if small else ())]
            summary.write_bytes(subprocess.check_output(command, cwd=ROOT))
        if kept:
            os.environ["OKTIVO_DATA_DIR"] = str(shutil.copytree(source, folder / "copy"))
            os.environ["OKTIVO_DATABASE_URL"] = url and stack.enter_context(_copy_database(url))
        # Otherwise the first commit would wait for the whole copy to reach the disk.
        os.sync()
        os.environ["OKTIVO_ALLOWED_TARGETS"] = "127.0.0.1"
        os.environ["OKTIVO_INTERNAL_SECRET"] = INTERNAL_SECRET
        yield json.loads(summary.read_text())


@contextmanager
def serve(folder: Path, **env: str) -> Iterator[Server]:
    port, started = free_port(), time.perf_counter()
    url, tally = f"http://127.0.0.1:{port}", folder / "queries"
    command = [sys.executable, "-m", "benchmarks.wide.server", str(tally)]
    command += ["serve", "--port", str(port)]
    env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
    with run_server(command, port, folder / "oktivo.log", env) as pid:
        httpx.get(f"{url}/healthz", trust_env=False, verify=False, timeout=120).raise_for_status()
        yield Server(url, (time.perf_counter() - started) * 1000, Meter(pid, tally))


@contextmanager
def _copy_database(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    name, copy = parts.path[1:], f"oktivo_wide_{os.getpid()}"
    with psycopg.connect(parts._replace(path="/template1").geturl(), autocommit=True) as database:
        database.execute(f'CREATE DATABASE {copy} TEMPLATE "{name}" STRATEGY FILE_COPY')
        try:
            yield parts._replace(path=f"/{copy}").geturl()
        finally:
            database.execute(f"DROP DATABASE {copy} WITH (FORCE)")
