"""Processes pinned to a core, which end with the benchmark, and what Linux knows of them."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.ports import free_port

_CORES = sorted(os.sched_getaffinity(0))
# The product has one core to itself. The load, the endpoint and any database share another.
PRODUCT_CORE, LOAD_CORE = _CORES[-1], _CORES[0]


def pinned(core: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


@contextmanager
def run_server(
    command: list[str], port: int, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Its process id, once it takes connections."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, cwd=log.parent)
    try:
        deadline = time.monotonic() + 120
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{log.stem} didn't start:\n{log.read_text()}")
            time.sleep(0.1)
        yield process.pid
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


@contextmanager
def run_postgres() -> Iterator[str]:
    """The URL of a throwaway cluster, which lasts until its shell's input is closed."""
    script = 'echo "postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/postgres"; cat'
    # pg_virtualenv switches fsync off, which nobody would in production.
    cluster = ("pg_virtualenv", "-t", "-o", "fsync=on", "sh", "-c", script)
    # Under another pg_virtualenv, it would inherit that one's port.
    command = pinned(LOAD_CORE, "env", f"PGPORT={free_port()}", *cluster)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        url = next((line for line in run.stdout or () if line.startswith("postgres://")), None)
        if url is None:
            raise SystemExit("PostgreSQL didn't start")
        try:
            yield url.strip()
        finally:
            run.communicate()


def resident_mb(pid: int) -> float:
    [kilobytes] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def wait_until_idle(pid: int) -> None:
    """Calls that the load left unfinished must not take the core from the next product."""
    for _ in range(100):
        before = _cpu_ticks(pid)
        time.sleep(0.3)
        if _cpu_ticks(pid) - before <= 2:
            return


def cpu_seconds(pid: int) -> float:
    return _cpu_ticks(pid) / os.sysconf("SC_CLK_TCK")


def _cpu_ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
