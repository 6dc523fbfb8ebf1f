"""One server: the tools picked from it, those that could be, and a sync's changes to review."""

from collections import defaultdict

from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse

from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.ids import MCP_SERVER, is_id_of
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.agent_picker import agents_field
from oktivo.web.pages.auth_form import AUTH_TYPES
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, toast
from oktivo.web.pages.forms import Form, errors_onto, posted
from oktivo.web.pages.mcp.connection import server_url
from oktivo.web.pages.mcp.tool import edit_tool
from oktivo.web.pages.sync_review import present_sync
from tools_app.credentials import own_auth
from tools_app.mcp_servers.actions import (
    accept_sync,
    delete_server,
    find_replaced_secret,
    pick_tools,
    restore_server_secret,
    sync_server,
)
from tools_app.mcp_servers.changes import list_offers, review_server
from tools_app.mcp_servers.selectors import get_server
from tools_app.models import McpServer
from tools_app.selectors import list_links, list_tools


@page(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS, methods=FORM)
def edit(request: ActorRequest) -> HttpResponse:
    """`id` is a server's, or that of one of its tools."""
    actor, wanted = request.actor, request.GET.get("id", "")
    if not is_id_of(wanted, MCP_SERVER):
        return edit_tool(request, wanted)
    server, form = get_server(actor, wanted), Form(posted(request))
    form.fields["agents"] = agents_field(actor, "Give them to", customer_id=server.customer_id)
    names = request.POST.getlist("tools")
    if form.is_valid():
        with errors_onto(form):
            if not names:
                raise Invalid("Tick the tools that you want to add")
            agent_ids = form.cleaned_data["agents"]
            added = pick_tools(actor, server_id=server.id, names=names, agent_ids=agent_ids)
            toast(request, f"Added {len(added)} tool{pluralize(len(added))}")
            return go(request, server_url(server))
    context = {"form": form, "ticked": set(names), **_describe(actor, server)}
    return render(request, "mcp/server.html", context)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def sync(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    server = get_server(actor, request.GET.get("id", ""))
    try:
        if sync_id := request.POST.get("accept"):
            accept_sync(actor, server_id=server.id, sync_id=sync_id)
            toast(request, "Changes accepted")
        elif not sync_server(actor, server_id=server.id).changes:
            toast(request, "Nothing has changed on the server")
    except (Invalid, Conflict) as refusal:
        toast(request, refusal.message.removeprefix("url: "), "error")
    return go(request, server_url(server))


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def remove(request: ActorRequest) -> HttpResponse:
    delete_server(request.actor, server_id=request.GET.get("id", ""))
    toast(request, "MCP server deleted")
    return go(request, reverse("mcp:new"))


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def restore(request: ActorRequest) -> HttpResponse:
    server = restore_server_secret(request.actor, server_id=request.GET.get("id", ""))
    toast(request, "The earlier secret is back")
    return go(request, server_url(server))


def _describe(actor: Actor, server: McpServer) -> JsonObject:
    tools = list(list_tools(actor).filter(mcp_server=server).order_by("id"))
    agents = defaultdict(list)
    links = list_links(actor).filter(tool__mcp_server=server)
    for tool_id, name in links.values_list("tool", "agent__name"):
        agents[tool_id].append(name)
    unpicked = [offer for offer in list_offers(actor, server, tools) if not offer.tool_ids]
    pending, is_theirs = review_server(server).sync, actor.can_change(server.customer_id)
    return {
        "server": server,
        "auth_type": AUTH_TYPES.get(own_auth(server)["type"], "Unknown"),
        "can_test": Scope.TOOLS_WRITE in actor.scopes,
        "can_change": Scope.TOOLS_WRITE in actor.scopes and is_theirs,
        "can_undo": find_replaced_secret(server) is not None,
        "rows": [
            (tool, agents[tool.id], tool.spec.remote.name in server.listing) for tool in tools
        ],
        "agent_names": sorted({name for names in agents.values() for name in names}),
        "offers": sorted(unpicked, key=lambda offer: bool(offer.problem)),
        "review": present_sync(pending) if is_theirs else None,
    }
