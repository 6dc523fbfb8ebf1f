"""What a list of logs can be narrowed by, for the pages and the API alike."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from functools import reduce
from operator import or_
from typing import Annotated

from django.db.models import Q
from pydantic import AfterValidator, BeforeValidator, Field

from logs_app.callers import is_like_a_number, match_number, match_user
from logs_app.entries import oldest_kept_id
from logs_app.tallies import is_counted
from oktivo.core.api_model import ApiModel, Line
from oktivo.core.http import Method
from oktivo.core.ids import first_id_at
from oktivo.core.jsonvalue import json_text
from oktivo.core.kinds import FAMILIES
from oktivo.core.kinds.base import Family
from oktivo.core.results import Outcome

# Spelled with OR, as the partial indexes are.
TYPES = {
    family: reduce(or_, (Q(kind=name) for name in names)) for family, names in FAMILIES.items()
}
# A call of a tool that doesn't exist has no kind, and is listed here too.
TYPES["client"] = ~(TYPES["webhook"] | TYPES["mcp"])

_LAST_YEAR = 3000
_EXACT = ("customer_id", "agent_id", "tool_id", "conversation_id", "outcome", "error", "source")
_SEARCHED = ("tool_name", "agent_name", "call_id", "conversation_id", "error")


def _read_moment(text: object) -> object:
    if not isinstance(text, str):
        return text
    # A "+" that wasn't escaped in the query arrives as a space.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.strip())
    try:
        moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Use a date, such as 2030-01-31, or an ISO 8601 time") from None
    if not 1970 <= moment.year <= _LAST_YEAR:
        raise ValueError(f"Use a year from 1970 to {_LAST_YEAR}")
    return moment


def _check_status(text: str) -> str:
    if not re.fullmatch("[1-5]([0-9]{2}|xx)", text.lower()):
        raise ValueError("Use an HTTP status, such as 404, or a class, such as 5xx")
    return text.lower()


Moment = Annotated[
    Annotated[datetime, Field(strict=True)] | Annotated[date, Field(strict=True)],
    BeforeValidator(_read_moment),
]


class LogFilter(ApiModel):
    customer_id: Line = Field(default="", alias="customerUID")
    agent_id: Line = ""
    tool_id: Line = ""
    conversation_id: Line = ""
    caller: Line = Field(default="", description="A phone number in any spelling, or a user id")
    counted: bool = Field(default=False, description="Only the calls that figures count")
    outcome: Outcome | None = None
    error: Line = ""
    source: Line = ""
    type: Family | None = None
    method: Method | None = None
    status: Annotated[Line, AfterValidator(_check_status)] = ""
    since: Moment | None = Field(default=None, alias="from")
    until: Moment | None = Field(default=None, alias="to")
    q: Line = Field(
        default="",
        description="A log's id, its caller, or text in its names, ids or bodies. One request "
        "looks through a limited number of calls, so a page may be short or empty: "
        "go on while there is a `next`.",
    )

    @property
    def log_id(self) -> str:
        return self.q if re.fullmatch("log_[0-9a-f]{26}", self.q) else ""

    def id_range(self, zone: tzinfo) -> tuple[str, str]:
        """Dates and times with no offset are read in `zone`. A `to` date includes that day."""
        first = first_id_at("log", _start(self.since, zone)) if self.since else ""
        until = self.until or date(_LAST_YEAR, 12, 31)
        step = timedelta(microseconds=1) if isinstance(until, datetime) else timedelta(1)
        return max(first, oldest_kept_id()), first_id_at("log", _start(until + step, zone))

    def matches(self, organization_id: str) -> Q:
        """Every filter but the dates, and those that read the compressed details."""
        wanted = Q(**{name: value for name in _EXACT if (value := getattr(self, name))})
        if self.caller:
            wanted &= Q(*list_caller_matches(organization_id, self.caller), _connector=Q.OR)
        if self.counted:
            wanted &= is_counted()
        if self.type:
            wanted &= TYPES[self.type]
        if self.status:
            lowest, highest = (int(self.status.replace("x", digit)) for digit in "09")
            wanted &= Q(status__range=(lowest, highest))
        return wanted

    @property
    def text(self) -> str:
        return "" if self.log_id else self.q

    @property
    def reads_details(self) -> bool:
        return bool(self.text or self.method)

    def names_text(self, organization_id: str) -> Q:
        """Whether `text` is in a row's names or ids, or is its caller."""
        named = Q(*((f"{name}__icontains", self.text) for name in _SEARCHED), _connector=Q.OR)
        named |= match_user(organization_id, self.text)
        if is_like_a_number(self.text):
            named |= match_number(organization_id, self.text) or Q()
        return named

    def compile_detail_test(self) -> Callable[[bytes, bool], bool]:
        """A test of a detail's JSON, which also takes whether its row met `names_text`."""
        method = f'"request":{{"method":"{self.method}"'.encode() if self.method else b""
        text = json_text(self.text)[1:-1].casefold()
        in_ascii = text.encode() if self.text.isascii() else None

        def has_text(detail: bytes) -> bool:
            # Bytes are several times quicker to lower.
            return in_ascii in detail.lower() if in_ascii else text in detail.decode().casefold()

        return lambda detail, is_named: method in detail and (is_named or has_text(detail))


def list_caller_matches(organization_id: str, text: str) -> list[Q]:
    """The text as a user id and, if it may be one, as a number. Each has an index."""
    as_number = match_number(organization_id, text)
    return [match_user(organization_id, text), *([as_number] if as_number else [])]


def _start(moment: date, zone: tzinfo) -> datetime:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
