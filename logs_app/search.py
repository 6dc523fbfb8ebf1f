"""Finds logs, newest first, in a time that doesn't grow with their number.

A search walks the one index that narrows it most, and checks its other filters row by row. When
its time is up it stops and says where, so that the next request carries on from there.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Cast

from logs_app.details import DETAIL_COLUMNS, read_detail_text
from logs_app.filters import TYPES, LogFilter, list_caller_matches
from logs_app.models import IN_CONVERSATION, NOT_SUCCEEDED, OF_MCP, OF_WEBHOOK, CallLog
from logs_app.selectors import visible_to
from oktivo.accounts.access import Actor
from oktivo.core.ids import INLINE_TOOL, SAVED_TOOLS, is_id_of
from oktivo.db.planner import unindexed

ROWS_PER_STEP = 2500
_DETAILS_PER_STEP = 500
_SECONDS_FOR_FILTERS = 0.03
_SECONDS_FOR_TEXT = 0.15


@dataclass(frozen=True, slots=True)
class SearchResult:
    logs: list[CallLog]
    # The `after` cursor of the next page, or None when no call is left to look at.
    next: str | None = None
    # Set when time ran out before the page was full: no older call has been looked at.
    reached: datetime | None = None


def search_logs(
    actor: Actor,
    wanted: LogFilter,
    zone: tzinfo = UTC,
    *,
    limit: int,
    after: str = "",
    whole: bool = False,
) -> SearchResult:
    """The rows come without their `detail`, unless `whole`."""
    stops_at = time.monotonic() + (_SECONDS_FOR_TEXT if wanted.q else _SECONDS_FOR_FILTERS)
    if (index := choose_index(actor, wanted)) is None:
        return SearchResult([])
    walk = CallLog.unscoped.filter(index).order_by("-id")
    rows = _keep_matches(walk, actor, wanted)
    rows = rows if whole else rows.defer(*DETAIL_COLUMNS)
    first, end = wanted.id_range(zone)
    end = min(end, after or end)
    logs: list[CallLog] = []
    looked_at = 0
    # One bound on each side, since SQLite seeks by only one of several.
    while True:
        # Tenants' conversations may share an id, and another's row must not become a cursor.
        ahead = walk.none() if wanted.conversation_id else walk.filter(id__gte=first, id__lt=end)
        last = _find_step_end(ahead)
        step, room = rows.filter(id__gte=last or first, id__lt=end), limit + 1 - len(logs)
        if wanted.reads_details:
            found, last_read = _search_details(step, actor, wanted, room)
        else:
            found, last_read = list(step[:room]), None
        logs, last = logs + found, last_read or last
        looked_at += _DETAILS_PER_STEP if last_read else ROWS_PER_STEP
        if len(logs) > limit:
            return SearchResult(logs[:limit], logs[limit - 1].id)
        if last is None:
            return SearchResult(logs)
        if looked_at >= ROWS_PER_STEP and time.monotonic() > stops_at:
            moments = CallLog.unscoped.filter(id=last).values_list("created_at", flat=True)
            return SearchResult(logs, last, moments.first())
        end = last


def count_logs(actor: Actor, wanted: LogFilter, zone: tzinfo = UTC) -> tuple[int, bool]:
    """The matches in a search's first step, and whether those are all. Details aren't read."""
    if (index := choose_index(actor, wanted)) is None:
        return 0, True
    first, end = wanted.id_range(zone)
    walk = CallLog.unscoped.filter(index).order_by("-id")
    last = _find_step_end(walk.filter(id__gte=first, id__lt=end))
    step = _keep_matches(walk, actor, wanted).filter(id__gte=last or first, id__lt=end)
    return step.count(), last is None


def _keep_matches(walk: QuerySet[CallLog], actor: Actor, wanted: LogFilter) -> QuerySet[CallLog]:
    return walk.filter(unindexed(visible_to(actor) & wanted.matches(actor.organization_id)))


def _find_step_end(ahead: QuerySet[CallLog]) -> str | None:
    return ahead.values_list("id", flat=True)[ROWS_PER_STEP - 1 : ROWS_PER_STEP].first()


def _search_details(
    rows: QuerySet[CallLog], actor: Actor, wanted: LogFilter, room: int
) -> tuple[list[CallLog], str | None]:
    """The first matches and, if rows may be left unread, the id of the last that was read."""
    is_named = unindexed(wanted.names_text(actor.organization_id)) if wanted.text else Value(True)
    stored = rows.values_list("id", is_named, Cast("plain_detail", TextField()), "packed_detail")
    batch, is_match = list(stored[:_DETAILS_PER_STEP]), wanted.compile_detail_test()
    matches = (
        log_id
        for log_id, named, plain, packed in batch
        if is_match(read_detail_text(plain, packed), named)
    )
    ids = list(islice(matches, room))
    last_read = batch[-1][0] if len(batch) == _DETAILS_PER_STEP else None
    return list(rows.filter(id__in=ids)) if ids else [], last_read


def choose_index(actor: Actor, wanted: LogFilter) -> Q | None:
    """The condition that leads to the narrowest index, or None when nothing can match."""
    if wanted.log_id:
        return Q(id=wanted.log_id)
    if wanted.conversation_id:
        return IN_CONVERSATION & Q(conversation_id=wanted.conversation_id)
    if wanted.caller:
        return _index_of_caller(actor, wanted.caller)
    # A shared tool's index holds every customer's calls, and a built-in's every organization's.
    indexed = (INLINE_TOOL,) if actor.customer_id else SAVED_TOOLS
    if is_id_of(wanted.tool_id, *indexed):
        return _if_visible(actor, Q(tool_id=wanted.tool_id))
    if agent_id := wanted.agent_id or actor.agent_id:
        return _if_visible(actor, Q(agent_id=agent_id))
    if actor.customer_id:
        return Q(customer_id=actor.customer_id)
    if wanted.customer_id:
        return _if_visible(actor, Q(customer_id=wanted.customer_id))
    own = Q(organization_id=actor.organization_id)
    if wanted.outcome not in (None, "succeeded"):
        return own & NOT_SUCCEEDED & Q(outcome=wanted.outcome)
    # A family that has gained a kind no longer fits its index, and is checked row by row.
    if wanted.type and TYPES[wanted.type] in (OF_WEBHOOK, OF_MCP):
        return own & TYPES[wanted.type]
    return own


def _index_of_caller(actor: Actor, text: str) -> Q | None:
    # A caller may ring several customers, and another's row must not become a cursor.
    visible = Q(unindexed(visible_to(actor)))
    matches = list_caller_matches(actor.organization_id, text)
    used = [match for match in matches if CallLog.unscoped.filter(match, visible).exists()]
    if len(used) > 1:
        return Q(id__in=CallLog.unscoped.filter(used[0] | used[1], visible).values("id"))
    return used[0] & visible if used else None


def _if_visible(actor: Actor, index: Q) -> Q | None:
    """These rows all have one owner, so one of them shows whether the actor may see them."""
    sample = CallLog.unscoped.filter(index).order_by("-id").values("id")[:1]
    is_visible = CallLog.unscoped.filter(unindexed(visible_to(actor)), id__in=sample).exists()
    return index if is_visible else None
