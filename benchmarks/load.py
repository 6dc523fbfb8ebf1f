"""One timed run of wrk. A call counts only if it was answered, sent and, by Oktivo, logged."""

import secrets
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.endpoint import MARKER, count_requests
from benchmarks.processes import LOAD_CORE, pinned, resident_mb, wait_until_idle
from benchmarks.work import LAST_TOOL, Work


@dataclass(frozen=True)
class Request:
    url: str
    headers: dict[str, str]
    body: str = ""


@dataclass(frozen=True)
class Product:
    pid: int
    request: Callable[[Work], Request]
    count_logs: Callable[[], int] | None = None


@dataclass(frozen=True)
class Run:
    rate: float
    median: float
    memory: float
    # Calls that were answered, and the log rows written meanwhile. A list is no call.
    calls: int
    logged: int
    problems: list[str]


def measure(product: Product, work: Work, seconds: int, endpoint: str) -> Run:
    count_logs = product.count_logs or (lambda: 0)
    sent_before, logged_before = count_requests(endpoint), count_logs()
    output, memory = _run_wrk(product, work, seconds)
    wait_until_idle(product.pid)
    # Asking for the count is itself a request.
    sent, logged = count_requests(endpoint) - sent_before - 1, count_logs() - logged_before

    good, bad, microseconds, median, sample = output.rpartition("result\t")[2].split("\t")
    calls = 0 if work.route == "list" else int(good)
    problems = []
    if int(bad):
        problems.append(f"{bad} replies were wrong or lost. {sample}".strip())
    elif not int(good):
        problems.append("nothing was answered in time")
    if sent < calls:
        problems.append(f"{calls} calls were answered, but {sent} reached the endpoint")
    if product.count_logs and logged < calls:
        problems.append(f"{calls} calls were answered, but {logged} were logged")
    rate = int(good) / float(microseconds) * 1e6
    return Run(rate, float(median) / 1000, memory, calls, logged, problems)


def _run_wrk(product: Product, work: Work, seconds: int) -> tuple[str, float]:
    """What wrk printed, and the most memory that the product held meanwhile."""
    request = product.request(work)
    command = pinned(
        LOAD_CORE,
        *("wrk", "-t1", f"-c{work.at_once}", f"-d{seconds}s", "--timeout=30s"),
        *(f"--header={name}: {value}" for name, value in request.headers.items()),
        *("--script", Path(__file__).with_suffix(".lua"), request.url, "--"),
        *("POST" if request.body else "GET", request.body),
        *(LAST_TOOL if work.route == "list" else MARKER, secrets.token_hex(4)),
    )
    memory = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as wrk:
        while wrk.poll() is None:
            memory = max(memory, resident_mb(product.pid))
            with suppress(subprocess.TimeoutExpired):
                wrk.wait(0.25)
        output = wrk.communicate()[0]
    if wrk.returncode:
        raise SystemExit(f"wrk failed:\n{output}")
    return output, memory
