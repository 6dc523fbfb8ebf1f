"""Connections, and where each is used. A member sees only the uses that are theirs to see."""

from collections import defaultdict
from typing import NamedTuple

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor, Scope
from oktivo.connections.actions import create_connection, list_replaced_secrets
from oktivo.connections.selectors import get_changeable, list_own_connections
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.auth_form import AUTH_TYPES, AuthForm
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, paginate, site_url
from oktivo.web.pages.choices import OwnerField, customer_choices
from oktivo.web.pages.forms import AddressField, EditForm, errors_onto, posted, with_https
from oktivo.web.pages.mcp.connection import server_url
from oktivo.web.pages.settings.layout import finish, show_form
from tools_app.actions.connections import change_connection, remove_connection, restore_secret
from tools_app.mcp_servers.selectors import list_servers
from tools_app.selectors import list_tools
from tools_app.versions import list_pinned_users


class Use(NamedTuple):
    name: str
    # Empty for a tool.
    kind: str
    url: str


class ConnectionForm(EditForm):
    error_fields = {"customerUID": "customer"}

    name = forms.CharField(max_length=200, help_text="Such as “Booking system”.")
    base_url = AddressField(
        label="Base URL",
        required=False,
        help_text="Optional. Where a tool's requests go when this connection fills its slot.",
        widget=forms.TextInput({"class": "mono", "placeholder": "https://clinic.example.com/api"}),
    )
    origins = forms.CharField(
        label="Send it only to",
        required=False,
        help_text="One origin on each line, or empty for the base URL's. Adding one later means "
        "entering the secret again.",
        widget=forms.Textarea(
            {"rows": 2, "class": "mono", "placeholder": "https://api.example.com"}
        ),
    )

    def ask_for_owner(self, actor: Actor, *, is_new: bool) -> None:
        if actor.is_org_admin:
            customers = customer_choices(actor)
            must_choose = is_new and len(customers) > 1
            self.fields["customer"] = OwnerField(
                "Belongs to", "The whole organization", customers, must_choose=must_choose
            )

    def to_fields(self, actor: Actor) -> JsonObject:
        origins = self.cleaned_data["origins"] or self.cleaned_data["base_url"]
        return {
            "name": self.cleaned_data["name"],
            "baseUrl": self.cleaned_data["base_url"],
            "origins": [with_https(each) for each in origins.replace(",", " ").split()],
            "customerUID": self.cleaned_data.get("customer") or actor.customer_id,
        }


@page(Scope.TOOLS_READ)
def show_connections(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    connections = paginate(
        request, list_own_connections(actor).select_related("customer").order_by("name", "id")
    )
    ids = [connection.id for connection in connections]
    uses = _list_uses(actor, ids)
    replaced = list_replaced_secrets().filter(connection__in=ids)
    undoable = set(replaced.values_list("connection", flat=True))
    can_write = Scope.TOOLS_WRITE in actor.scopes
    rows = [
        {
            "connection": connection,
            "kind": AUTH_TYPES.get(connection.public_auth["type"], "Unknown"),
            "uses": uses[connection.id],
            "can_undo": connection.id in undoable,
            "can_change": can_write and actor.can_change(connection.customer_id),
        }
        for connection in connections
    ]
    context = {"page": connections, "rows": rows, "can_write": can_write}
    return render(request, "settings/connections.html", context)


@page(Scope.TOOLS_WRITE, methods=FORM)
def edit_connection(request: ActorRequest, connection_id: str = "") -> HttpResponse:
    actor = request.actor
    stored = get_changeable(actor, connection_id) if connection_id else None
    form = ConnectionForm(posted(request))
    auth = AuthForm(posted(request), stored=stored.public_auth if stored else None, is_shared=True)
    auth.fields["type"].initial = "bearer"
    redirect_url = site_url(request) + reverse("connect:callback")
    auth.fields["authorize_url"].help_text = f"Your app must list the redirect URL {redirect_url}"
    if stored:
        origins = "\n".join(stored.origins)
        form.initial = {"name": stored.name, "origins": origins, "customer": stored.customer_id}
        form.initial["base_url"] = stored.base_url
    form.ask_for_owner(actor, is_new=not stored)
    if auth.is_valid_with(form, "origins", "base_url", "customer"):
        fields = {**form.to_fields(actor), "auth": auth.to_auth()}
        with errors_onto(form, auth):
            if stored:
                saved = change_connection(actor, connection_id=stored.id, changes=fields)
            else:
                saved = create_connection(actor, fields=fields)
            if saved.needs_sign_in:
                return go(request, reverse("connect:connection", args=[saved.id]))
            return finish(request, "connections", "Connection saved")
    heading = stored.name if stored else "Add a connection"
    return show_form(request, "connections", heading, form, auth, submit="Save connection")


@page(Scope.TOOLS_WRITE, methods=POST)
def remove(request: ActorRequest, connection_id: str) -> HttpResponse:
    remove_connection(request.actor, connection_id=connection_id)
    return finish(request, "connections", "Connection deleted")


@page(Scope.TOOLS_WRITE, methods=POST)
def undo(request: ActorRequest, connection_id: str) -> HttpResponse:
    restore_secret(request.actor, connection_id=connection_id)
    return finish(request, "connections", "The earlier secret is back")


def _list_uses(actor: Actor, connection_ids: list[str]) -> dict[str | None, list[Use]]:
    servers = list_servers(actor).filter(connection__in=connection_ids).order_by("name")
    agents = list_agents(actor).filter(model_connection__in=connection_ids).order_by("name")
    tools = list_tools(actor).filter(connection__in=connection_ids).order_by("name")
    uses: dict[str | None, list[Use]] = defaultdict(list)
    for server in servers.select_related(None).only("name", "connection"):
        uses[server.connection_id].append(Use(server.name, "MCP server", server_url(server)))
    for held, agent_id, name in agents.values_list("model_connection", "id", "name"):
        uses[held].append(Use(name, "model", reverse("agents:setup", args=[agent_id])))
    bound = list_agents(actor).filter(bindings__connection__in=connection_ids).order_by("name")
    for held, slot, agent_id, name in bound.values_list(
        "bindings__connection", "bindings__slot", "id", "name"
    ):
        uses[held].append(Use(name, slot, reverse("agents:bindings", args=[agent_id])))
    for held, tool_id, name in tools.values_list("connection", "id", "name"):
        uses[held].append(Use(name, "", f"/tools/{tool_id}"))
    for pinned in list_pinned_users(list_agents(actor), connection_ids):
        use = Use(pinned.agent_name, "pinned", reverse("agents:versions", args=[pinned.agent_id]))
        if use not in (others := uses[pinned.tool.connection_id]):
            others.append(use)
    return uses
