"""How long applying a large configuration holds SQLite's write lock, as another writer sees it.

python -m benchmarks.apply_lock [--agents N]
"""

import sqlite3
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.instance import OKTIVO, make_environment, make_key
from benchmarks.ports import free_port
from benchmarks.processes import run_server
from oktivo.client import Oktivo
from oktivo.core.jsonvalue import JsonObject

_SHARED_TOOLS = 8


def _describe_agency(agents: int, wording: str) -> JsonObject:
    """Each agent has a customer, a connection and an inline tool of its own."""
    names = [f"Clinic {number}" for number in range(agents)]
    tool = {"toolDescription": wording, "connectionSlot": "pms", "path": "/appointments"}
    shared = [f"tool_{number}" for number in range(_SHARED_TOOLS)]
    connection = {"baseUrl": "https://example.com", "auth": {"type": "bearer", "token": wording}}
    agent = {
        "instructions": wording * 200,
        "connections": {"pms": "PMS"},
        "linkedTools": shared,
        "tools": [{"toolName": "own", **tool}],
    }
    return {
        "customers": [{"name": name} for name in names],
        "connections": [{"name": "PMS", "customer": name, **connection} for name in names],
        "sharedTools": [{"toolName": name, **tool} for name in shared],
        "agents": [{"name": "Front desk", "customer": name, **agent} for name in names],
    }


def _find_longest_wait(file: Path, work: Future[Any]) -> float:
    """Tries for the lock every millisecond, until the work is done."""
    longest, refused_at = 0.0, None
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as database:
        while refused_at or not work.done():
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                refused_at = refused_at or time.monotonic()
            else:
                database.execute("ROLLBACK")
                longest = max(longest, time.monotonic() - refused_at if refused_at else 0)
                refused_at = None
            time.sleep(0.001)
    return longest


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=200)
    agents, port = parser.parse_args().agents, free_port()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as pool:
        folder = Path(name)
        env = make_environment(folder / "data", "", "")
        with (
            Oktivo(f"http://127.0.0.1:{port}", make_key(env)) as oktivo,
            run_server([*OKTIVO, "serve", "--port", str(port)], port, folder / "log", env),
        ):
            for label, wording in (("New", "First. "), ("Edited", "Next. "), ("Same", "Next. ")):
                started = time.monotonic()
                work = pool.submit(oktivo.apply_config, _describe_agency(agents, wording))
                wait = _find_longest_wait(folder / "data" / "oktivo.sqlite3", work)
                count, took = len(work.result()["changes"]), time.monotonic() - started
                print(f"{label}: {count:,} changes in {took:.1f} s, lock held for {wait:.2f} s")


if __name__ == "__main__":
    main()
