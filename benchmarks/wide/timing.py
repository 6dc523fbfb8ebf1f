"""What a request costs the server, and the table that holds the medians against their targets."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import NamedTuple, TypeVar

import httpx

from benchmarks.report import table

T = TypeVar("T")

PAGE_MS, SEARCH_MS, READY_MS, LIVE_MS = 100, 300, 3000, 50

_SAMPLES, _FEWEST_SAMPLES, _PATIENCE_MS = 5, 3, 500


class Cost(NamedTuple):
    ms: float
    # The server's own, without its subprocesses and PostgreSQL. Other load barely moves it.
    cpu_ms: float | None = None
    # Those that Django sends. The call path has a connection of its own.
    queries: int | None = None


@dataclass(frozen=True)
class Row:
    label: str
    cost: Cost | None
    target: int | None = None
    # The same request by a member of the customer with the least data, whose rows are hard to find.
    member_ms: float | None = None
    note: str = ""

    @property
    def is_miss(self) -> bool:
        return bool(
            self.target and self.cost and max(self.cost.ms, self.member_ms or 0) > self.target
        )


@dataclass(frozen=True)
class Meter:
    """Watches a `benchmarks.wide.server`."""

    pid: int
    tally: Path

    def time_request(
        self, client: httpx.Client, prepare: Callable[[], httpx.Request], sign: str = ""
    ) -> Cost:
        """A refusal raises, since its time would say nothing.

        A form refuses with a 200, so the redirect, or else the body, must match `sign`.
        """

        def sample() -> Cost:
            cost, response = self._measure(partial(client.send, prepare(), follow_redirects=False))
            if response.is_error or response.headers.get("location", "").startswith("/login"):
                response.raise_for_status()
            if not re.search(sign, answer := response.headers.get("location") or response.text):
                raise RuntimeError(f"{response.url} didn't answer with {sign}: {answer}")
            return cost

        return _take_median(sample)

    def time_often(self, work: Callable[[], object]) -> Cost:
        return _take_median(partial(self.time_once, work))

    def time_once(self, work: Callable[[], object]) -> Cost:
        return self._measure(work)[0]

    def _measure(self, work: Callable[[], T]) -> tuple[Cost, T]:
        # Linux's id for a process's CPU clock, as clock_getcpuclockid gives it.
        clock = ~self.pid << 3 | 2
        queries, cpu = self.tally.stat().st_size, time.clock_gettime(clock)
        started = time.perf_counter()
        result = work()
        ms, cpu = (time.perf_counter() - started) * 1000, time.clock_gettime(clock) - cpu
        return Cost(ms, cpu * 1000, self.tally.stat().st_size - queries), result


def _take_median(sample: Callable[[], Cost]) -> Cost:
    costs: list[Cost] = []
    while len(costs) < (_SAMPLES if sum(c.ms for c in costs) < _PATIENCE_MS else _FEWEST_SAMPLES):
        costs.append(sample())
    return Cost(*map(median_low, zip(*costs, strict=True)))


def describe(title: str, rows: Sequence[Row]) -> str:
    lines = [
        [
            row.label,
            *map(_say, (*(row.cost or [None] * 3), row.member_ms, row.target)),
            " ".join(filter(None, ["**miss**" * row.is_miss, row.note])),
        ]
        for row in rows
    ]
    return table([title, "ms", "CPU ms", "Queries", "As a member", "Target", "Note"], lines)


def _say(figure: float | None) -> str:
    return "–" if figure is None else f"{figure:,.0f}"
