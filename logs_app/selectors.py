"""Reading logs. A row past retention never shows, whether or not it has been purged yet."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated

from django.db.models import Q, QuerySet
from pydantic import BeforeValidator, Field

from logs_app.entries import oldest_kept_id
from logs_app.models import CallLog, Incident
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found
from oktivo.core.ids import first_id_at
from oktivo.core.jsonvalue import json_text
from oktivo.core.results import Outcome
from oktivo.core.shape import Line, Shape


def _read_moment(text: object) -> object:
    if not isinstance(text, str):
        return text
    # A "+" that wasn't escaped in the query arrives as a space.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.strip())
    try:
        moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Use a date, such as 2030-01-31, or an ISO 8601 time") from None
    if not 1970 <= moment.year <= 3000:
        raise ValueError("Use a year from 1970 to 3000")
    return moment


Moment = Annotated[
    Annotated[datetime, Field(strict=True)] | Annotated[date, Field(strict=True)],
    BeforeValidator(_read_moment),
]


class LogFilter(Shape):
    agent_id: Line = ""
    tool_id: Line = ""
    conversation_id: Line = ""
    outcome: Outcome | None = None
    since: Moment | None = Field(default=None, alias="from")
    until: Moment | None = Field(default=None, alias="to")
    q: Line = ""


def list_logs(actor: Actor) -> QuerySet[CallLog]:
    kept = CallLog.unscoped.filter(id__gte=oldest_kept_id())
    return actor.owned(kept, agent_field="agent_id")


def get_log(actor: Actor, log_id: str) -> CallLog:
    return found(list_logs(actor), log_id, "Log")


def search_logs(actor: Actor, wanted: LogFilter, zone: tzinfo = UTC) -> QuerySet[CallLog]:
    """Dates and times with no offset are read in `zone`. A `to` date includes that whole day."""
    exact = {name: getattr(wanted, name) for name in ("agent_id", "tool_id", "outcome")}
    logs = list_logs(actor).filter(**{name: value for name, value in exact.items() if value})
    if wanted.conversation_id:
        # The second condition lets the database use the partial index.
        logs = logs.filter(conversation_id=wanted.conversation_id, conversation_id__gt="")
    if wanted.since:
        logs = logs.filter(id__gte=first_id_at("log", _start(wanted.since, zone)))
    if wanted.until:
        step = timedelta(microseconds=1) if isinstance(wanted.until, datetime) else timedelta(1)
        logs = logs.filter(id__lt=first_id_at("log", _start(wanted.until + step, zone)))
    if wanted.q.startswith("log_") and len(wanted.q) == 30:
        return logs.filter(id=wanted.q)
    if wanted.q:
        matches = Q(detail__icontains=json_text(wanted.q)[1:-1])
        for column in ("tool_name", "agent_name", "call_id", "conversation_id", "error"):
            matches |= Q(**{f"{column}__icontains": wanted.q})
        logs = logs.filter(matches)
    return logs


def list_open_incidents(actor: Actor) -> QuerySet[Incident]:
    """The organization's. Narrow them to the tools that the actor can see."""
    return Incident.unscoped.filter(organization_id=actor.organization_id, closed_at=None)


def _start(moment: date, zone: tzinfo) -> datetime:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
