"""The filters of the list of calls: read from the URL in the viewer's zone, and offered again."""

from collections.abc import Callable
from datetime import time, timedelta
from typing import Any, NamedTuple, get_args

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils import timezone

from agents_app.selectors import list_agents
from logs_app.callers import is_like_a_number
from logs_app.filters import TYPES, LogFilter
from logs_app.labels import error_label
from logs_app.search import choose_index
from logs_app.stats import split_period
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import list_customers
from oktivo.core.api_model import json_names
from oktivo.core.errors import Invalid
from oktivo.core.http import Method
from oktivo.core.results import Outcome
from oktivo.web.pages.base import ActorRequest
from oktivo.web.pages.choices import name_agents
from oktivo.web.pages.logs.labels import SOURCES
from oktivo.web.pages.logs.stats import PERIODS
from oktivo.web.queries import refuse_unknown_filters
from tools_app.models import Tool
from tools_app.selectors import list_tools

Namer = Callable[[QuerySet[Any]], dict[str, str]]

_NAMES = json_names(LogFilter)
# These parameters hold the list's position, and filter nothing.
_PLACE = ("type", "log", "after")
_PERIODS = {
    "1h": "Last hour",
    "today": "Today",
    **{value: f"Last {label}" for value, (label, _) in PERIODS.items()},
    "custom": "Between dates",
}
_STATUSES = ("2xx", "3xx", "4xx", "5xx")
# A longer list is no help. A name can still be searched for, and a call links to its own.
_MOST_CHOICES = 200


class Choice(NamedTuple):
    name: str
    label: str
    any_label: str
    options: dict[str, str]
    chosen: str


def read_filter(request: ActorRequest) -> LogFilter:
    refuse_unknown_filters(request.GET, [*_NAMES, "period", "fromTime", "toTime", "in", *_PLACE])
    asked: dict[str, Any] = {name: request.GET.get(name, "").strip() for name in _NAMES}
    asked["type"] = tab if (tab := read_tab(request)) in TYPES else ""
    period, now = _read_period(request), timezone.localtime()
    if period in PERIODS:
        asked |= {"from": split_period(PERIODS[period][1], timezone.get_current_timezone())[0]}
    elif period in ("1h", "today"):
        asked |= {"from": timezone.now() - timedelta(hours=1) if period == "1h" else now.date()}
    if period != "custom":
        asked["to"] = ""
    else:
        asked |= _read_times_of_day(request, asked["from"], asked["to"])
    if _names_a_number(request, asked["q"]) and not asked["caller"]:
        asked |= {"caller": asked["q"], "q": ""}
    wanted = LogFilter.parse({name: value for name, value in asked.items() if value})
    return LogFilter.parse({"q": wanted.log_id}) if wanted.log_id else wanted


def _names_a_number(request: ActorRequest, text: str) -> bool:
    """A caller's number is looked up by index, which finds calls too old for a text search."""
    if request.GET.get("in") == "text" or not is_like_a_number(text):
        return False
    return choose_index(request.actor, LogFilter.parse({"caller": text})) is not None


def _read_times_of_day(request: ActorRequest, first: str, last: str) -> dict[str, str]:
    """A time with no date is on the other date, or else today. The last minute counts whole."""
    bounds, today = {}, timezone.localdate().isoformat()
    for name, day, rest in (("from", first or last, ""), ("to", last or first, ":59.999999")):
        if text := request.GET.get(f"{name}Time", "").strip():
            try:
                clock = time.fromisoformat(text.zfill(5))
            except ValueError:
                raise Invalid("Enter a time of day, such as 14:30") from None
            bounds[name] = f"{(day or today)[:10]}T{clock:%H:%M}{rest}"
    if "to" in bounds and not first:
        bounds.setdefault("from", bounds["to"][:10])
    return bounds


def read_tab(request: ActorRequest) -> str:
    """The tab to show. A link that names some calls and no tab shows them whatever their type."""
    if (tab := request.GET.get("type")) in (*TYPES, "all"):
        return str(tab)
    naming = ("q", "caller", "customerUID", "toolId", "agentId", "conversationId", "outcome")
    return "all" if any(request.GET.get(name) for name in naming) else "client"


def is_filtered(request: ActorRequest) -> bool:
    return any(text for name, text in request.GET.items() if name not in _PLACE)


def offer_period(request: ActorRequest) -> Choice:
    return Choice("period", "Period", "Any time", _PERIODS, _read_period(request))


def offer_choices(request: ActorRequest) -> list[Choice]:
    def offer(name: str, label: str, options: dict[str, str], unlisted: str = "") -> Choice:
        if (chosen := request.GET.get(name, "").strip()) and chosen not in options:
            options = {chosen: unlisted or chosen, **options}
        return Choice(name, label.capitalize(), f"Any {label}", options, chosen)

    def offer_rows(name: str, label: str, rows: QuerySet[Any], word: Namer) -> Choice:
        if rows[_MOST_CHOICES:].exists():
            rows = rows.filter(id=request.GET.get(name, ""))
        return offer(name, label, word(rows), f"Deleted {label}")

    # With only one customer there is nothing to choose.
    customers = list_customers(request.actor)
    if not (request.GET.get("customerUID") or customers[1:].exists()):
        customers = customers.none()
    choices = [
        offer("outcome", "outcome", {name: name.capitalize() for name in get_args(Outcome)}),
        offer_rows("customerUID", "customer", customers, _name_customers),
        offer_rows("toolId", "tool", list_tools(request.actor), _name_tools),
        offer_rows("agentId", "agent", list_agents(request.actor), name_agents),
        offer("source", "source", SOURCES),
        offer("method", "method", {name: name for name in get_args(Method)}),
        offer("status", "status", {name: name for name in _STATUSES}),
        offer("error", "error", {}, error_label(request.GET.get("error", ""))),
        offer("conversationId", "conversation", {}),
        offer("caller", "caller", {}),
        offer("counted", "call", {}, "Counted in figures"),
    ]
    return [choice for choice in choices if choice.options]


def _name_customers(customers: QuerySet[Customer]) -> dict[str, str]:
    return dict(customers.order_by(Lower("name"), "id").values_list("id", "name"))


def _name_tools(tools: QuerySet[Tool]) -> dict[str, str]:
    rows = tools.order_by(Lower("name"), "id").values_list("id", "name", "agent__name")
    return {tool_id: f"{name} · {agent}" if agent else name for tool_id, name, agent in rows}


def _read_period(request: ActorRequest) -> str:
    if (period := request.GET.get("period", "")) in _PERIODS:
        return period
    is_bounded = any(request.GET.get(name) for name in ("from", "to", "fromTime", "toTime"))
    return "custom" if is_bounded else ""
