"""Medians, and the table that holds them against their targets."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import httpx

from benchmarks.report import table

PAGE_MS, SEARCH_MS, READY_MS, LIVE_MS = 100, 300, 3000, 50

_SAMPLES, _FEWEST_SAMPLES, _PATIENCE_MS = 5, 3, 1000


@dataclass(frozen=True)
class Row:
    label: str
    ms: float | None
    target: int | None = None
    # The same request by a member of the customer with the least data, whose rows are hard to find.
    member_ms: float | None = None
    note: str = ""

    @property
    def is_miss(self) -> bool:
        return bool(self.target and max(self.ms or 0, self.member_ms or 0) > self.target)


def time_request(
    client: httpx.Client, prepare: Callable[[], httpx.Request], sign: str = ""
) -> float:
    """The median, in milliseconds. A refusal raises, since its time would say nothing.

    A form refuses with a 200, so the redirect, or else the body, must match `sign`.
    """
    times: list[float] = []
    while len(times) < (_SAMPLES if sum(times) < _PATIENCE_MS else _FEWEST_SAMPLES):
        response = client.send(prepare(), follow_redirects=False)
        if response.is_error or response.headers.get("location", "").startswith("/login"):
            response.raise_for_status()
        if not re.search(sign, answer := response.headers.get("location") or response.text):
            raise RuntimeError(f"{response.url} didn't answer with {sign}: {answer}")
        times.append(response.elapsed.total_seconds() * 1000)
    return median(times)


def time_once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def describe(title: str, rows: Sequence[Row]) -> str:
    lines = [
        [
            row.label,
            *("–" if ms is None else f"{ms:,.0f}" for ms in (row.ms, row.member_ms, row.target)),
            " ".join(filter(None, ["**miss**" * row.is_miss, row.note])),
        ]
        for row in rows
    ]
    return table([title, "ms", "As a member", "Target", "Note"], lines)
