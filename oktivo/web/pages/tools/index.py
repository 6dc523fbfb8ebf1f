"""The one list of tools, of every type, and what its rows can do."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from django.db.models import F, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.vary import vary_on_headers

from logs_app.selectors import find_last_logs
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds import FAMILIES
from oktivo.web.pages.base import POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.tool_types import LABELS, edit_url, tool_type_of
from oktivo.web.pages.tools.filters import FILTERS, filter_tools, list_filters
from oktivo.web.pages.wizard.render import step_url
from tools_app.actions.duplicate import duplicate_tool
from tools_app.actions.share import share_tool
from tools_app.actions.tools import delete_tool, stop_with_stand_in, switch_tool
from tools_app.drafts import list_unfinished_drafts
from tools_app.mcp_servers.selectors import list_server_states
from tools_app.models import McpServer, Tool
from tools_app.overrides import find_stand_ins, warn_of_stand_in
from tools_app.packs.catalog import PACKS
from tools_app.selectors import get_tool, list_links, list_tools, may_change


@page(Scope.TOOLS_READ)
@vary_on_headers("HX-Request", "HX-Target")
def show_tools(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    if Feature.DYNAMIC_TOOLS not in actor.features:
        return render(request, "tools/list.html", {"is_off": True})
    search, family = request.GET.get("q", "").replace("\0", "").strip(), request.GET.get("type", "")
    tools = list_tools(actor).select_related(None).order_by("name", "id")
    tools = filter_tools(actor, tools, request.GET)
    if family in FAMILIES:
        tools = tools.filter(kind__in=FAMILIES[family])
    if search:
        tools = tools.filter(_match(search))
    # Sort the tools without their definitions, which are most of their size.
    shown = paginate(request, tools.only("id"), size=25)
    whole = list_tools(actor).select_related(None).select_related("agent")
    rows = whole.filter(id__in=[tool.id for tool in shown]).order_by("name", "id")
    context: JsonObject = {
        "page": shown,
        "rows": _describe(actor, list(rows)),
        "search": search,
        "family": family,
        "families": LABELS,
        "is_filtered": search or family or any(map(request.GET.get, FILTERS)),
        "can_write": Scope.TOOLS_WRITE in actor.scopes,
    }
    part = "#rows" if request.htmx.target == "tool-rows" else ""
    if not part:
        context |= {"filters": list_filters(actor, request.GET), "servers": _list_servers(actor)}
    if not part and context["can_write"]:
        context["packs"] = PACKS.values()
        drafts = list_unfinished_drafts(actor)
        context["drafts"] = [(draft, step_url(draft, "basics")) for draft in drafts]
    return render(request, f"tools/list.html{part}", context)


@page()
def redirect_to_list(request: ActorRequest) -> HttpResponse:
    return redirect("tools:list")


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def switch(request: ActorRequest, tool_id: str) -> HttpResponse:
    tool = switch_tool(request.actor, tool_id=tool_id, is_active="active" in request.POST)
    if warning := warn_of_stand_in(tool):
        toast(request, warning, "warning")
    else:
        toast(request, f"{tool.name} is switched {'on' if tool.is_active else 'off'}")
    # Reload the list, since the inline and the shared tool's rows both say which one runs.
    return _reload(request) if find_stand_ins([tool]) else HttpResponse(status=204)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def stop_both(request: ActorRequest, tool_id: str) -> HttpResponse:
    tool = stop_with_stand_in(request.actor, tool_id=tool_id)
    toast(request, f"The inline {tool.name} is off, and the shared one is unlinked")
    return _reload(request)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def duplicate(request: ActorRequest, tool_id: str) -> HttpResponse:
    copy = duplicate_tool(request.actor, tool_id=tool_id)
    state = "has no agents yet" if copy.is_shared else "is switched off"
    if get_tool(request.actor, tool_id).connection_id and not copy.connection_id:
        state += ", and needs a credential of your own"
    toast(request, f"Copied to {copy.name}, which {state}")
    return go(request, edit_url(copy))


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def share(request: ActorRequest, tool_id: str) -> HttpResponse:
    tool, warnings = share_tool(request.actor, tool_id=tool_id)
    toast(request, f"{tool.name} is now a shared tool, which other agents can be given")
    for warning in warnings:
        toast(request, warning, "warning")
    return _reload(request)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def remove(request: ActorRequest, tool_id: str) -> HttpResponse:
    delete_tool(request.actor, tool_id=tool_id)
    toast(request, "Tool deleted. You can restore it from Deleted tools")
    return _reload(request)


def _reload(request: ActorRequest) -> HttpResponse:
    """The list, with its search and its page, or the agent's page that asked."""
    here = request.htmx.current_url_abs_path or ""
    return go(request, here if here.startswith(("/tools?", "/agents/")) else "/tools")


def _list_servers(actor: Actor) -> list[tuple[McpServer, int]]:
    servers = list(list_server_states(actor).order_by("name", "id"))
    if not servers:
        return []
    picked = list_tools(actor).filter(mcp_server__in=servers).values_list("mcp_server", flat=True)
    counts = Counter(picked)
    return [(server, counts[server.id]) for server in servers]


def _match(search: str) -> Q:
    """Every word must be in the tool's name, description, URL or id."""
    match = Q()
    for word in search[:200].split()[:8]:
        match &= Q(search_text__contains=word.casefold()) | Q(id=word)
    return match


def _describe(actor: Actor, tools: Sequence[Tool]) -> list[JsonObject]:
    ids = [tool.id for tool in tools]
    agents, children = defaultdict(list), defaultdict(list)
    for tool_id, name in list_links(actor).filter(tool__in=ids).values_list("tool", "agent__name"):
        agents[tool_id].append(name)
    for tool_id, name in list_tools(actor).filter(parent__in=ids).values_list("parent", "name"):
        children[tool_id].append(name)
    inline = list_tools(actor).filter(is_active=True, name__in=[tool.name for tool in tools])
    overriding = defaultdict(list)
    for name, agent_name in inline.filter(
        agent__links__tool__in=ids, agent__links__tool__name=F("name")
    ).values_list("name", "agent__name"):
        overriding[name].append(agent_name)
    stand_ins = find_stand_ins(tools)
    last = find_last_logs(actor, list_tools(actor).filter(id__in=ids))
    return [
        {
            "tool": tool,
            "type": LABELS[tool_type_of(tool.kind)],
            "agents": [tool.agent.name] if tool.agent else agents[tool.id],
            "children": children[tool.id],
            "overridden_for": overriding[tool.name] if tool.is_shared else [],
            "stand_in": stand_ins.get(tool.id),
            "last": last.get(tool.id),
            "edit_url": edit_url(tool),
            "can_change": may_change(actor, tool),
        }
        for tool in tools
    ]
