"""Statistics as pages show them: for the overview, for a tool, and for an agent."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import dateformat, timezone

from agents_app.selectors import get_agent
from logs_app.labels import error_label
from logs_app.stats import ErrorCount, read_stats, split_period
from oktivo.accounts.access import Scope
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.logs.charts import draw_calls, draw_durations

PERIODS = {"24h": ("24 hours", 1), "7d": ("7 days", 7), "30d": ("30 days", 30)}


@page(Scope.LOGS_READ)
def show_agent_stats(request: ActorRequest) -> HttpResponse:
    agent = get_agent(request.actor, request.GET.get("agentId", ""))
    context = {"agent": agent, **present_stats(request, agent_id=agent.id)}
    return render(request, f"logs/agent.html{'#figures' if request.htmx else ''}", context)


def present_stats(request: ActorRequest, agent_id: str = "", tool_id: str = "") -> dict[str, Any]:
    """The context of `logs/stats.html`, for the period in the URL."""
    period = asked if (asked := request.GET.get("period", "")) in PERIODS else "24h"
    label, days = PERIODS[period]
    starts = split_period(days, timezone.get_current_timezone())
    stats = read_stats(request.actor, starts, agent_id=agent_id, tool_id=tool_id)
    written = "H:i" if days == 1 else "M j"
    spans = [(dateformat.format(start, written), t) for start, t in stats.over_time.items()]
    subject = {"toolId": tool_id} if tool_id else {"agentId": agent_id} if agent_id else {}
    logs_url = "/logs?" + urlencode({"type": "all", **subject, "period": period, "counted": 1})
    return {
        "periods": PERIODS,
        "period": period,
        "period_label": label,
        "total": stats.total,
        "spans": spans,
        "calls_chart": draw_calls(spans),
        "durations_chart": draw_durations(spans),
        "by_tool": [] if tool_id else stats.by_tool,
        "errors": present_errors(stats.top_errors),
        "logs_url": logs_url,
    }


def present_errors(errors: Iterable[ErrorCount]) -> list[dict[str, Any]]:
    """Each error, with the query string that lists its calls."""
    return [
        {
            **count._asdict(),
            "words": error_label(count.error),
            "query": urlencode(
                {"error": count.error}
                | ({"toolId": count.tool_id} if count.tool_id else {"q": count.tool_name})
            ),
        }
        for count in errors
    ]
