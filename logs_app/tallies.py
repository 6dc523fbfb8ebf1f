"""Counts of calls in a form that adds up, so that hours can be stored and periods summed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import CharField, Count, F, FloatField, Q, QuerySet
from django.db.models.functions import Cast, Exp, Left, Ln, Round
from django.utils import timezone

from logs_app.models import CallLog
from oktivo.core.results import PUT_OFF

# A duration to within 5%, in steps that are each a tenth longer than the last.
_ROUGH_DURATION = Round(Exp(Round(Ln(Cast(F("duration_ms") + 1, FloatField())) * 10) / 10)) - 1


class Group(NamedTuple):
    """Calls that agree on everything that statistics are grouped by."""

    organization_id: str
    customer_id: str
    agent_id: str
    tool_id: str
    tool_name: str
    outcome: str
    error: str
    repeated: bool
    hour_text: str
    milliseconds: float
    calls: int

    @property
    def hour(self) -> int:
        return _read_hour(self.hour_text)

    @property
    def tool_key(self) -> str:
        """Built-in tools, and those that a request brought along, have only a name."""
        return self.tool_id or f"={self.tool_name}"


@dataclass(slots=True)
class Tally:
    # The tool's latest name, where the tally is of one tool.
    name: str = ""
    outcomes: dict[str, int] = field(default_factory=dict)
    # Counts by duration in milliseconds. The keys are text, as JSON requires.
    durations: dict[str, int] = field(default_factory=dict)
    # By "code tool_id tool_name".
    errors: dict[str, int] = field(default_factory=dict)

    def count(self, group: Group) -> None:
        self.name = group.tool_name
        _add_count(self.outcomes, group.outcome, group.calls)
        if group.outcome == "held":
            return
        if not group.repeated:
            _add_count(self.durations, str(int(group.milliseconds)), group.calls)
        if group.error:
            _add_count(self.errors, f"{group.error} {group.tool_id} {group.tool_name}", group.calls)

    def add(self, other: "Tally") -> None:
        self.name = other.name
        add_counts(self.outcomes, other.outcomes)
        add_counts(self.durations, other.durations)
        add_counts(self.errors, other.errors)

    def to_json(self) -> list[Any]:
        return [self.name, self.outcomes, self.durations, self.errors]

    @property
    def calls(self) -> int:
        return sum(self.outcomes.values())

    @property
    def failures(self) -> int:
        return self.outcomes.get("failed", 0) + self.outcomes.get("unknown", 0)

    @property
    def success_rate(self) -> float | None:
        """The share of ended calls that succeeded."""
        succeeded = self.outcomes.get("succeeded", 0)
        return succeeded / (succeeded + self.failures) if succeeded + self.failures else None

    @property
    def p50(self) -> int | None:
        return self._percentile(50)

    @property
    def p95(self) -> int | None:
        return self._percentile(95)

    def _percentile(self, percent: int) -> int | None:
        left = math.ceil(sum(self.durations.values()) * percent / 100)
        for duration in sorted(self.durations, key=int):
            if (left := left - self.durations[duration]) <= 0:
                return int(duration)
        return None


def is_counted() -> Q:
    """Statistics leave out tests, running writes, and calls that the model must make again."""
    return ~Q(source="test") & ~Q(running_until__gt=timezone.now()) & ~Q(error__in=PUT_OFF)


def counted(logs: QuerySet[CallLog]) -> QuerySet[CallLog]:
    return logs.filter(is_counted())


def group_calls(logs: QuerySet[CallLog], *, exactly: bool = False) -> Iterator[Group]:
    """Grouped by the database, which does so without holding up this process's live calls."""
    keyed = counted(logs).annotate(
        hour_text=Left(Cast("created_at", CharField()), len("2030-01-31 09")),
        milliseconds=F("duration_ms") if exactly else _ROUGH_DURATION,
    )
    groups = keyed.values(*Group._fields[:-1]).annotate(calls=Count("*")).order_by("hour_text")
    return map(Group._make, groups.values_list(*Group._fields))


def add_counts(counts: dict[str, int], more: dict[str, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def hour_of(moment: datetime) -> int:
    return int(moment.timestamp()) // 3600


def start_of(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * 3600, UTC)


def _add_count(counts: dict[str, int], key: str, by: int) -> None:
    counts[key] = counts.get(key, 0) + by


@lru_cache(maxsize=1024)
def _read_hour(text: str) -> int:
    return hour_of(datetime.fromisoformat(f"{text}:00Z"))
