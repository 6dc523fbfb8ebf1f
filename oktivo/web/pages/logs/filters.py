"""The filters of the list of calls: read from the URL in the viewer's zone, and offered again."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, get_args

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils import timezone

from agents_app.selectors import list_agents
from logs_app.filters import TYPES, LogFilter
from logs_app.stats import split_period
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import list_customers
from oktivo.core.http import Method
from oktivo.core.results import Outcome
from oktivo.web.pages.agents.layout import name_agents
from oktivo.web.pages.base import ActorRequest
from oktivo.web.pages.logs.labels import SOURCES, error_label
from oktivo.web.pages.logs.stats import PERIODS
from oktivo.web.queries import refuse_unknown_filters
from tools_app.models import Tool
from tools_app.selectors import list_tools

Namer = Callable[[QuerySet[Any]], dict[str, str]]

_NAMES = [field.alias or name for name, field in LogFilter.model_fields.items()]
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
    refuse_unknown_filters(request.GET, [*_NAMES, "period", *_PLACE])
    asked: dict[str, Any] = {name: request.GET.get(name, "").strip() for name in _NAMES}
    asked["type"] = tab if (tab := read_tab(request)) in TYPES else ""
    period, now = _read_period(request), timezone.localtime()
    if period in PERIODS:
        asked |= {"from": split_period(PERIODS[period][1], timezone.get_current_timezone())[0]}
    elif period in ("1h", "today"):
        asked |= {"from": timezone.now() - timedelta(hours=1) if period == "1h" else now.date()}
    if period != "custom":
        asked["to"] = ""
    return LogFilter.parse({name: value for name, value in asked.items() if value})


def read_tab(request: ActorRequest) -> str:
    """The tab to show. A link that names some calls and no tab shows them whatever their type."""
    if (tab := request.GET.get("type")) in (*TYPES, "all"):
        return str(tab)
    naming = ("q", "customerUID", "toolId", "agentId", "conversationId", "outcome")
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
    return "custom" if request.GET.get("from") or request.GET.get("to") else ""
