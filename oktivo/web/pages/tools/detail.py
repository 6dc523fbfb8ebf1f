"""A tool's own page: what it is, who uses it, and how its calls have gone."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls.converters import StringConverter

from agents_app.selectors import list_agents
from logs_app.filters import LogFilter
from logs_app.labels import error_label
from logs_app.search import search_logs
from logs_app.selectors import list_open_incidents
from oktivo.accounts.access import Feature, Scope
from oktivo.web.pages.agents.examples import write_snippets
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.logs.stats import present_stats
from oktivo.web.pages.tool_types import edit_url
from oktivo.web.pages.tools.bindings import describe_bindings
from tools_app.representation import warn_if_unreadable
from tools_app.selectors import can_change, get_tool, list_tools

_AGENTS_SHOWN = 12
_CALLS_SHOWN = 10


class ToolId(StringConverter):
    """Matches only a tool's id, so that other paths under /tools reach their own pages."""

    regex = "(?:stl|dtl)_[^/]+"


@page(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS)
def show_tool(request: ActorRequest, tool_id: str) -> HttpResponse:
    actor = request.actor
    tool = get_tool(actor, tool_id, deleted_too=True)
    users = {"id": tool.agent_id} if tool.agent_id else {"links__tool": tool}
    agents = list_agents(actor).filter(**users).select_related(None).order_by("id")
    shown = list(agents.values_list("id", "name")[:_AGENTS_SHOWN])
    incidents = list_open_incidents(actor, list_tools(actor).filter(id=tool.id))
    incident = next(iter(incidents), None)
    can_test = Scope.TOOLS_WRITE in actor.scopes and not tool.deleted_at
    snippets = write_snippets(request, shown[0][0] if shown else "AGENT_ID", tool.spec)
    context = {
        "tool": tool,
        "edit_url": edit_url(tool),
        "can_test": can_test,
        "can_edit": can_test and can_change(actor, tool),
        "agents": shown,
        "more_agents": agents.count() - len(shown),
        "snippet": next(snippet.code for snippet in snippets if snippet.slug == "curl").rstrip(),
        "unreadable": warn_if_unreadable(tool),
        "incident": incident,
        "cause": error_label(incident.error) if incident else "",
        "logs": search_logs(actor, LogFilter.parse({"toolId": tool.id}), limit=_CALLS_SHOWN).logs,
        **present_stats(request, agent_id=tool.agent_id or "", tool_id=tool.id),
    }
    if tool.spec.uses_slot and not tool.deleted_at:
        context["bindings"] = describe_bindings(actor, tool, agents, incidents)
    return render(request, "tools/detail.html", context)
