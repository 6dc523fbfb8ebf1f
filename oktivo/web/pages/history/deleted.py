"""Deleted tools: bring one back, or stop one that a published version still runs."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Feature, Scope
from oktivo.web.pages.base import POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.history.revisions import restore_as_seen
from tools_app.actions.tools import switch_tool
from tools_app.deleted import find_deleters, find_holders, list_deleted_tools
from tools_app.selectors import may_change


@page(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS)
def show_deleted(request: ActorRequest) -> HttpResponse:
    actor, q = request.actor, request.GET.get("q", "").strip()
    shown = paginate(request, list_deleted_tools(actor).filter(name__icontains=q))
    tools = list(shown)
    deleters, holders = find_deleters(tools), find_holders(actor, tools)
    rows = [
        {
            "tool": tool,
            "deleter": deleters[tool.id],
            "published": list(holders[tool.id]),
            "pinned": [name for name, is_pinned in holders[tool.id].items() if is_pinned],
            "can_change": may_change(actor, tool),
        }
        for tool in tools
    ]
    return render(request, "history/deleted.html", {"page": shown, "rows": rows, "q": q})


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def undelete(request: ActorRequest, tool_id: str) -> HttpResponse:
    restore_as_seen(request, tool_id)
    return go(request, reverse("history:deleted"))


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def switch(request: ActorRequest, tool_id: str) -> HttpResponse:
    tool = switch_tool(request.actor, tool_id=tool_id, is_active="on" in request.POST)
    news = "runs again in" if tool.is_active else "is switched off in"
    toast(request, f"{tool.name} {news} published versions")
    return go(request, reverse("history:deleted"))
