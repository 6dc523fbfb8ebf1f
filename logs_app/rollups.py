"""Keeps hourly tallies of the log, so that statistics needn't read every row.

An hour is always recounted from its rows: while it fills, and whenever its checksums change, as
they do when a call is settled, erased or reported late. Live calls do none of this work.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet, Sum, Value
from django.db.models.functions import Ord, Right
from django.utils import timezone

from logs_app.models import CallLog, RolledHour, Rollup
from logs_app.tallies import Group, Tally, counted, group_calls, hour_of, start_of
from oktivo.core.ids import SHARED_TOOL, first_id_at, is_id_of
from oktivo.db.bulk import upsert
from oktivo.db.pacing import purge

# An owner's id, and a tool's key or "" for all of its tools.
Key = tuple[str, str]

# By then a call has ended and had any late answer. Younger calls are counted from the log.
SETTLING_TIME = timedelta(minutes=2)
# Enough of each hour's busiest tools to find a period's busiest among them.
_BUSIEST_KEPT = 20
# An id's last characters, which are random, as a number.
_END_OF_ID = sum((Ord(Right("id", place + 1)) * 128**place for place in range(4)), Value(0))


def roll_up(hours_back: int | None = None) -> int:
    """Returns the number of hours counted. Hours older than `hours_back` aren't checked again."""
    until = timezone.now() - SETTLING_TIME
    oldest, newest = oldest_whole_hour(), hour_of(until)
    rolled = {row.hour: row for row in RolledHour.unscoped.all()}
    # From the last hour that was begun, if the job hasn't run for a while.
    first = oldest if hours_back is None else min(max(rolled, default=0), newest - hours_back)
    recounts, hour = 0, max(first, oldest)
    while hour <= newest:
        end = min(start_of(hour + 1), until)
        logs = _between(start_of(hour), end)
        census = _take_census(logs)
        if census != (rolled[hour].census if hour in rolled else {}):
            _store(RolledHour(hour, end, census), _count(hour, logs))
            recounts += 1
        hour = _next_hour(hour, rolled, newest) if not census else hour + 1
    purge(Rollup.unscoped.filter(id__lt=str(oldest)))
    RolledHour.unscoped.filter(hour__lt=oldest).delete()
    return recounts


def rolled_until() -> datetime | None:
    """Rollups hold the calls before this moment, and none after it."""
    return RolledHour.unscoped.order_by("-hour").values_list("until", flat=True).first()


def oldest_whole_hour() -> int:
    return hour_of(timezone.now() - settings.LOG_RETENTION) + 1


def tool_key_for(group: Group, owner_id: str) -> Key:
    """The key of this tool's rollups under an owner. Only a shared tool has several agents."""
    return (owner_id if is_id_of(group.tool_id, SHARED_TOOL) else group.agent_id), group.tool_key


def _between(start: datetime, end: datetime) -> QuerySet[CallLog]:
    return CallLog.unscoped.filter(
        id__gte=first_id_at("log", start), id__lt=first_id_at("log", end)
    )


def _take_census(logs: QuerySet[CallLog]) -> dict[str, int]:
    """A checksum for each outcome. A count would miss one call that took another's place."""
    return dict(counted(logs).values_list("outcome").annotate(sum=Sum(_END_OF_ID)).order_by())


def _next_hour(hour: int, rolled: dict[int, RolledHour], newest: int) -> int:
    """Skips the hours that have no calls and never had any."""
    later = _between(start_of(hour + 1), start_of(newest + 1)).order_by("id")
    with_calls = map(hour_of, later.values_list("created_at", flat=True)[:1])
    return max(hour + 1, min([*with_calls, *(h for h in rolled if h > hour), newest + 1]))


def _count(hour: int, logs: QuerySet[CallLog]) -> Iterator[Rollup]:
    tallies: defaultdict[Key, Tally] = defaultdict(Tally)
    calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for group in group_calls(logs):
        keys = {(group.agent_id, group.tool_key)}
        for owner_id in (group.organization_id, group.customer_id):
            tool = tool_key_for(group, owner_id)
            keys |= {(owner_id, ""), tool}
            calls[owner_id][" ".join(tool)] += group.calls
        for key in keys:
            tallies[key].count(group)
    for (owner_id, tool_key), tally in tallies.items():
        busiest = {} if tool_key else dict(calls[owner_id].most_common(_BUSIEST_KEPT))
        row_id = f"{hour} {owner_id} {tool_key}"
        yield Rollup(row_id, owner_id, tool_key, hour, [tally.to_json(), busiest])


def _store(rolled: RolledHour, rollups: Iterator[Rollup]) -> None:
    """Writes only what has changed, since live calls wait for the same lock."""
    of_hour = Rollup.unscoped.filter(id__gte=str(rolled.hour), id__lt=str(rolled.hour + 1))
    stored = dict(of_hour.values_list("id", "tally"))
    changed = [rollup for rollup in rollups if stored.pop(rollup.id, None) != rollup.tally]
    with transaction.atomic():
        upsert(changed)
        Rollup.unscoped.filter(id__in=stored).delete()
        upsert([rolled])
