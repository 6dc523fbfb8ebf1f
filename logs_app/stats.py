"""Statistics for a period: its rollups, plus the logged calls that they don't cover yet."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone

from logs_app.filters import LogFilter
from logs_app.models import CallLog, Rollup
from logs_app.rollups import Key, oldest_whole_hour, rolled_until, tool_key_for
from logs_app.search import choose_index
from logs_app.selectors import visible_to
from logs_app.tallies import Group, Tally, add_counts, group_calls, hour_of, start_of
from oktivo.accounts.access import Actor
from oktivo.core.ids import SAVED_TOOLS, first_id_at, is_id_of
from oktivo.db.planner import unindexed

# Up to this many calls are counted from the log itself, so every change shows at once.
FEW_CALLS = 2000
_MOST_IN_OPENING = 5000
_BUSIEST_SHOWN = 8
_ERRORS_SHOWN = 6


class ErrorCount(NamedTuple):
    error: str
    tool_id: str
    tool_name: str
    calls: int


@dataclass(frozen=True, slots=True)
class Stats:
    total: Tally
    # By the start of each hour or day, in order.
    over_time: dict[datetime, Tally]
    # With each tool's id, which is empty unless the tool has a page. The busiest comes first.
    by_tool: list[tuple[str, Tally]]

    @property
    def top_errors(self) -> list[ErrorCount]:
        counts = Counter(self.total.errors).most_common(_ERRORS_SHOWN)
        return [ErrorCount._make([*key.split(" ", 2), calls]) for key, calls in counts]


def split_period(days: int, zone: tzinfo) -> list[datetime]:
    """24 hours ago and each full hour since or, for a longer period, the viewer's days."""
    now = timezone.now()
    if days == 1:
        hours = [start_of(hour_of(now) - ago) for ago in range(23, -1, -1)]
        return [start.astimezone(zone) for start in (now - timedelta(1), *hours)]
    today = datetime.combine(now.astimezone(zone).date(), time.min, zone)
    return [today - timedelta(ago) for ago in range(days - 1, -1, -1)]


def read_stats(
    actor: Actor, starts: Sequence[datetime], *, agent_id: str = "", tool_id: str = ""
) -> Stats:
    """Statistics of all the actor's calls, or of one agent's or one tool's.

    Pass an inline tool with its agent. The caller has checked that the actor can see both.
    """
    agent_id = agent_id or actor.agent_id or ""
    owner_id = agent_id or actor.customer_id or actor.organization_id
    wanted = LogFilter.parse({"agentId": agent_id, "toolId": tool_id})
    start = max(starts[0].astimezone(UTC), start_of(oldest_whole_hour()))
    first_hour, opening = _read_opening(actor, wanted, start)
    rollups = Rollup.unscoped.filter(hour__gte=first_hour).order_by("hour")
    own = rollups.filter(owner_id=owner_id)
    if tool_id or not agent_id:
        own = own.filter(tool_key=tool_id)
    while True:
        rolled = rolled_until()
        groups, needs_rollups = _read_log(actor, wanted, start_of(first_hour), rolled)
        stored = list(own.values_list("tool_key", "hour", "tally")) if needs_rollups else []
        # If the rollup job ran in between, some calls would be counted twice.
        if not needs_rollups or rolled == rolled_until():
            break
    groups += opening

    over_time = {start: Tally() for start in starts}
    spans = _spans_by_hour(over_time)
    by_tool: defaultdict[Key, Tally] = defaultdict(Tally)
    busiest: Counter[str] = Counter()
    for tool_key, hour, (counts, calls) in stored:
        spans[hour].add(tally := Tally(*counts))
        add_counts(busiest, calls)
        if tool_key:
            by_tool[owner_id, tool_key].add(tally)
    if not (agent_id or tool_id):
        for group in groups:
            busiest[" ".join(tool_key_for(group, owner_id))] += group.calls
        for pair, _ in busiest.most_common(_BUSIEST_SHOWN):
            owner, tool_key = pair.split(" ", 1)
            by_tool[owner, tool_key] = Tally()
        if needs_rollups:
            _add_rollups(by_tool, rollups)
    for group in groups:
        spans[group.hour].count(group)
        key = (agent_id, group.tool_key) if agent_id else tool_key_for(group, owner_id)
        if agent_id or tool_id or key in by_tool:
            by_tool[key].count(group)

    total = Tally()
    for tally in over_time.values():
        total.add(tally)
    tools = [(key if is_id_of(key, *SAVED_TOOLS) else "", t) for (_, key), t in by_tool.items()]
    return Stats(total, over_time, sorted(tools, key=lambda tool: -tool[1].calls))


def _read_opening(actor: Actor, wanted: LogFilter, start: datetime) -> tuple[int, list[Group]]:
    """A period's first whole hour, and its calls before that. A very busy hour counts whole."""
    hour = hour_of(start)
    if start == start_of(hour) or (index := choose_index(actor, wanted)) is None:
        return hour, []
    first, end = (first_id_at("log", at) for at in (start, start_of(hour + 1)))
    logs = CallLog.unscoped.filter(index, id__gte=first, id__lt=end)
    if logs.values_list("id")[_MOST_IN_OPENING : _MOST_IN_OPENING + 1]:
        return hour, []
    is_wanted = unindexed(visible_to(actor) & wanted.matches(actor.organization_id))
    return hour + 1, list(group_calls(logs.filter(is_wanted), exactly=True))


def _read_log(
    actor: Actor, wanted: LogFilter, start: datetime, rolled: datetime | None
) -> tuple[list[Group], bool]:
    """The calls to count from the log, and whether rollups must supply the earlier ones."""
    if (index := choose_index(actor, wanted)) is None:
        return [], False
    logs, first = CallLog.unscoped.filter(index), first_id_at("log", start)
    ids = logs.filter(id__gte=first).order_by("id").values_list("id")
    needs_rollups = False
    if rolled and ids[FEW_CALLS : FEW_CALLS + 1]:
        needs_rollups, first = True, first_id_at("log", max(start, rolled))
    is_wanted = unindexed(visible_to(actor) & wanted.matches(actor.organization_id))
    groups = group_calls(logs.filter(is_wanted, id__gte=first), exactly=not needs_rollups)
    return list(groups), needs_rollups


def _spans_by_hour(over_time: dict[datetime, Tally]) -> defaultdict[int, Tally]:
    """The tally that each hour belongs to. Hours after the last start go to the last tally."""
    tallies = list(over_time.values())
    spans = defaultdict[int, Tally](lambda: tallies[-1])
    hours = [hour_of(start) for start in over_time]
    for tally, first, end in zip(tallies, hours, hours[1:], strict=False):
        spans.update(dict.fromkeys(range(first, end), tally))
    return spans


def _add_rollups(tallies: dict[Key, Tally], rollups: QuerySet[Rollup]) -> None:
    keys = Q(*(Q(owner_id=owner, tool_key=tool) for owner, tool in tallies), _connector=Q.OR)
    rows = rollups.filter(keys) if tallies else rollups.none()
    for owner, tool, (counts, _) in rows.values_list("owner_id", "tool_key", "tally"):
        tallies[owner, tool].add(Tally(*counts))
