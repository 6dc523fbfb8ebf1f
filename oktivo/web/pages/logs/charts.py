"""Where a chart's marks go. All places are percentages, so it fits any width with no script."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from logs_app.tallies import Tally
from oktivo.web.templatetags.ui import duration, number

Span = tuple[str, Tally]

_STACKED = ("succeeded", "held", "unknown", "failed")
_MOST_LABELS = 4
# A lone failure among thousands of calls must still show.
_THINNEST = 1.0


def draw_calls(spans: Sequence[Span]) -> dict[str, Any]:
    top = _round_up(max(tally.calls for _, tally in spans))
    slot, bars = 100 / len(spans), []
    for place, (_, tally) in enumerate(spans):
        y = 100.0
        for outcome in filter(tally.outcomes.get, _STACKED):
            height = max(100 * tally.outcomes[outcome] / top, _THINNEST)
            y -= height
            box = _percents(x=(place + 0.15) * slot, y=y, width=0.7 * slot, height=height)
            bars.append({"outcome": outcome, **box})
    notes = [f"{number(t.calls)} in all, {number(t.failures)} failed or unknown" for _, t in spans]
    return {**_frame(spans, notes, top, number), "bars": bars}


def draw_durations(spans: Sequence[Span]) -> dict[str, Any]:
    series = {"p50": [t.p50 for _, t in spans], "p95": [t.p95 for _, t in spans]}
    top = _round_up(max(value or 0 for value in series["p95"]))
    slot, lines = 100 / len(spans), []
    for name, values in reversed(series.items()):
        points = [
            None if value is None else _percents(x=(place + 0.5) * slot, y=100 - 100 * value / top)
            for place, value in enumerate(values)
        ]
        strokes = [pair for pair in pairwise(points) if all(pair)]
        lines.append({"name": name, "points": list(filter(None, points)), "strokes": strokes})
    pairs = zip(*series.values(), strict=True)
    notes = [f"p50 {duration(p50)}, p95 {duration(p95)}" for p50, p95 in pairs]
    return {**_frame(spans, notes, top, duration), "lines": lines}


def _frame(
    spans: Sequence[Span], notes: Sequence[str], top: int, write: Callable[[float], str]
) -> dict[str, Any]:
    slot, every = 100 / len(spans), math.ceil(len(spans) / _MOST_LABELS)
    return {
        "levels": [{"y": f"{100 - 50 * n}%", "text": write(top * n / 2)} for n in range(3)],
        "labels": [
            {"text": spans[place][0], **_percents(x=(place + 0.5) * slot)}
            for place in range(len(spans) - 1, -1, -every)
        ],
        "slots": [
            {"text": f"{spans[place][0]}: {note}", **_percents(x=place * slot, width=slot)}
            for place, note in enumerate(notes)
        ],
    }


def _round_up(value: int) -> int:
    """Rounds up to a round number whose half is round too."""
    unit: int = 10 ** (len(str(value)) - 1)
    return next(top for n in (1, 2, 4, 6, 8, 10) if (top := n * unit) >= max(value, 2))


def _percents(**places: float) -> dict[str, str]:
    return {name: f"{value:.2f}%" for name, value in places.items()}
