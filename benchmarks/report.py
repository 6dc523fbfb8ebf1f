"""The results, as Markdown."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from statistics import median

from benchmarks.load import Run
from benchmarks.work import WORK

NAMES = {"oktivo": "Oktivo", "fastmcp": "FastMCP", "toolbox": "MCP Toolbox"}

_UNITS = {"rate": "calls/s", "median": "median ms", "memory": "peak MB"}

# By row, then by product.
Results = dict[str, dict[str, list[Run]]]


def describe_comparison(results: Results, products: Sequence[str]) -> str:
    peers = [name for name in products if name != "oktivo"] if "oktivo" in products else []
    head = ["Work", *(NAMES[p] for p in products), *(f"Oktivo ÷ {NAMES[p]}" for p in peers)]
    lines = []
    for row, runs in results.items():
        for figure in WORK[row].figures:
            value = {p: median(getattr(run, figure) for run in runs[p]) for p in products}
            flawed = {p for p in products if any(run.problems for run in runs[p])}
            cells = [_number(value[p]) + " (!)" * (p in flawed) for p in products]
            ratios = [f"{value['oktivo'] / value[p]:.2f}x" if value[p] else "–" for p in peers]
            lines.append([f"{WORK[row].label} ({_UNITS[figure]})", *cells, *ratios])
    return table(head, lines)


def describe_soak(reads: Sequence[Run], writes: Sequence[Run], seconds: int) -> str:
    peaks = [max(read.memory, write.memory) for read, write in zip(reads, writes, strict=True)]
    lines = [
        [str(timedelta(seconds=step * seconds)), *map(_number, (read.rate, write.rate, peak))]
        for step, (read, write, peak) in enumerate(zip(reads, writes, peaks, strict=True), 1)
    ]
    head = ["After", "Slow reads/s, 500 at once", "Writes/s, 32 at once", "Peak MB"]
    growth = peaks[-1] - peaks[(len(peaks) - 1) // 2]
    return f"{table(head, lines)}\n\nMemory changed by {growth:+.1f} MB over the second half."


def table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *lines))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.2f}"
