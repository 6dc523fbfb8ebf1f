"""A tool's own page: what it is, who uses it, and how its calls have gone."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls.converters import StringConverter

from agents_app.selectors import list_agents
from agents_app.snippets import list_snippets
from logs_app.filters import LogFilter
from logs_app.pages.figures import present_figures
from logs_app.pages.wording import word_error
from logs_app.search import search_logs
from logs_app.selectors import list_open_incidents
from oktivo.accounts.access import Feature, Scope
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages import ActorRequest, page
from tools_app.models import Tool
from tools_app.pages.families import edit_url
from tools_app.selectors import can_change, get_tool

_AGENTS_SHOWN = 12
_CALLS_SHOWN = 10
_BLANKS: JsonObject = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class ToolId(StringConverter):
    """Leaves every other address under /tools to its own page."""

    regex = "(?:stl|dtl)_[^/]+"


@page(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS)
def show_tool(request: ActorRequest, tool_id: str) -> HttpResponse:
    actor = request.actor
    tool = get_tool(actor, tool_id, deleted_too=True)
    users = {"id": tool.agent_id} if tool.agent_id else {"links__tool": tool}
    agents = list_agents(actor).filter(**users).select_related(None).order_by("id")
    shown = list(agents.values_list("id", "name")[:_AGENTS_SHOWN])
    incident = list_open_incidents(actor).filter(tool_id=tool.id).first()
    can_test = Scope.TOOLS_WRITE in actor.scopes and not tool.deleted_at
    context = {
        "tool": tool,
        "edit_url": edit_url(tool),
        "can_test": can_test,
        "can_edit": can_test and can_change(actor, tool),
        "agents": shown,
        "more_agents": agents.count() - len(shown),
        "snippet": _write_snippet(request, tool, shown[0][0] if shown else "AGENT_ID"),
        "incident": incident,
        "cause": word_error(incident.error) if incident else "",
        "logs": search_logs(actor, LogFilter.parse({"toolId": tool.id}), limit=_CALLS_SHOWN).logs,
        **present_figures(request, agent_id=tool.agent_id or "", tool_id=tool.id),
    }
    return render(request, "logs/tool.html", context)


def _write_snippet(request: ActorRequest, tool: Tool, agent_id: str) -> str:
    arguments = {}
    for name in tool.spec.parameter_schema["required"]:
        declared = tool.spec.parameters[name]
        blank = _BLANKS.get(str(declared.get("type")), f"<{name}>")
        arguments[name] = (declared.get("enum") or [blank])[0]
    base_url = settings.PUBLIC_URL or request.build_absolute_uri("/")
    snippets = list_snippets(agent_id, base_url, tool_name=tool.name, arguments=arguments)
    return next(snippet.code for snippet in snippets if snippet.slug == "curl").rstrip()
