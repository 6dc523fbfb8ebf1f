"""The home page: what needs a person, how calls are going, and the first steps until then."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from agents_app.selectors import list_agents
from logs_app.alerts import list_undelivered
from logs_app.filters import LogFilter
from logs_app.search import search_logs
from logs_app.selectors import list_logs, list_open_incidents
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.logs.stats import present_stats
from oktivo.web.pages.overview.incidents import list_failing_tools
from oktivo.web.pages.overview.sign_ins import list_lost_sign_ins
from tools_app.actions.calls import list_waiting
from tools_app.mcp_servers.selectors import list_servers_to_review
from tools_app.selectors import list_links, list_tools

_SHOWN = 6
_TEST_SOURCES = ("test", "playground")


@page(Scope.LOGS_READ)
def show_overview(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    has_feature = Feature.DYNAMIC_TOOLS in actor.features
    tools = list_tools(actor) if has_feature else list_tools(actor).none()
    logs = search_logs(actor, LogFilter(), limit=_SHOWN).logs
    incidents = list_open_incidents(actor, tools)
    context = {
        "has_feature": has_feature,
        "can_write": Scope.TOOLS_WRITE in actor.scopes,
        "logs": logs,
        "waiting": list_waiting(actor).count(),
        "lost_sign_ins": list_lost_sign_ins(actor),
        "servers": list(list_servers_to_review(actor)) if Scope.TOOLS_WRITE in actor.scopes else [],
        "incidents": list_failing_tools(actor, incidents[:_SHOWN]),
        "more_incidents": len(incidents[_SHOWN:]),
        **present_stats(request),
    }
    if Scope.ORG_MANAGE in actor.scopes and not actor.customer_id:
        since = timezone.now() - timedelta(1)
        context["has_undelivered"] = any(a.raised_at > since for a in list_undelivered(actor))
    if all(log.source in _TEST_SOURCES for log in logs) and not _has_live_call(actor):
        context["start"] = {
            "has_tool": tools.exists(),
            "agent": list_agents(actor).order_by("id").first(),
            "has_link": list_links(actor).exists() or tools.exclude(agent=None).exists(),
            "has_tried": list_logs(actor).filter(source="playground").exists(),
        }
    return render(request, "overview/home.html", context)


def _has_live_call(actor: Actor) -> bool:
    return list_logs(actor).exclude(source__in=_TEST_SOURCES).exists()
