"""A server's address and credential, which are saved only once it has answered to them."""

from django import forms
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Feature, Scope
from oktivo.connections.models import Connection, ConnectionStatus
from oktivo.connections.token_store import status_of
from oktivo.core.api_model import without
from oktivo.core.credential_detection import move_credentials
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.auth_form import AuthForm
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.choices import connection_choices, customer_choices
from oktivo.web.pages.forms import AddressField, EditForm, errors_onto, posted
from oktivo.web.pages.mcp.sign_in import ServerSignInForm, add_connection, sign_in_to_server
from tools_app.credentials import credential_of
from tools_app.mcp_servers.actions import reconnect_server, register_server
from tools_app.mcp_servers.authorization import find_sign_in
from tools_app.mcp_servers.discovery import NeedsCredential
from tools_app.mcp_servers.selectors import get_changeable_server, list_servers
from tools_app.mcp_servers.validation import plan_server
from tools_app.models import McpServer
from tools_app.selectors import list_tools


class ServerForm(EditForm):
    error_fields = {"connectionId": "connection", "customerUID": "customer"}
    # Set once the server is found to ask for OAuth.
    sign_in: ServerSignInForm | None = None

    url = AddressField(
        label="Server URL",
        help_text="Its Streamable HTTP address, which often ends in /mcp.",
        widget=forms.TextInput(
            {"class": "mono", "placeholder": "https://mcp.example.com/mcp", "inputmode": "url"}
        ),
    )
    name = forms.CharField(
        max_length=200, required=False, help_text="Optional. Such as “Booking system”."
    )
    headers = forms.CharField(
        required=False,
        help_text="One on each line, sent with every request. Write a secret as {{secrets.name}}.",
        widget=forms.Textarea({"rows": 2, "class": "mono", "placeholder": "X-Team: front-desk"}),
    )

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        return url if "://" in url else f"https://{url}"

    def clean_headers(self) -> list[JsonObject]:
        rows = [line.partition(":") for line in self.cleaned_data["headers"].splitlines()]
        if any(key.strip() and not colon for key, colon, _ in rows):
            raise forms.ValidationError("Write each header as Name: value")
        return [{"key": key, "value": value.strip()} for key, colon, value in rows if colon]


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def add_server(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    form, auth = _build_forms(request, None)
    if response := _submit(request, form, auth, None):
        return response
    picked = Count("tools", filter=Q(tools__in=list_tools(actor).values("id")))
    servers = list_servers(actor).defer("listing", "pending_listing").order_by("name", "id")
    servers = servers.annotate(picked=picked, has_changes=Q(pending_listing__isnull=False))
    return render(request, "mcp/connect.html", {"form": form, "auth": auth, "servers": servers})


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def edit_connection(request: ActorRequest) -> HttpResponse:
    server = get_changeable_server(request.actor, request.GET.get("id", ""))
    form, auth = _build_forms(request, server)
    if response := _submit(request, form, auth, server):
        return response
    return render(request, "mcp/connect.html", {"form": form, "auth": auth, "server": server})


def save_signed_in_server(
    request: ActorRequest, connection: Connection, fields: JsonObject, server_id: str
) -> HttpResponse:
    try:
        return _save(request, {**fields, "connectionId": connection.id}, server_id)
    except Invalid as refusal:
        reason = refusal.message.removeprefix("url: ")
        raise Invalid(f"You are signed in, but the server wasn't saved. {reason}") from None


def _submit(
    request: ActorRequest, form: ServerForm, auth: AuthForm, server: McpServer | None
) -> HttpResponse | None:
    """None if the form is to be shown again, with its errors or with a Connect button."""
    if not auth.is_valid_with(form, "url", "customer", "connection"):
        return None
    server_id = server.id if server else ""
    with errors_onto(form, auth):
        fields = _to_fields(form, auth)
        plan = plan_server(request.actor, fields, server)
        if plan.credential and status_of(plan.credential.auth) == ConnectionStatus.NEEDS_SIGN_IN:
            typed = without(plan.credential.auth.whole(), frozenset({"signIn"}))
            connection = plan.connection or add_connection(request, plan, typed)
            return sign_in_to_server(request, connection, fields, server_id)
        try:
            return _save(request, fields, server_id)
        except NeedsCredential as need:
            if (offer := find_sign_in(need.url)) is None:
                raise
            form.sign_in = ServerSignInForm(request, offer)
            if "connect" in request.POST and form.sign_in.is_valid():
                with errors_onto(form, form.sign_in):
                    connection = form.sign_in.get_connection(plan)
                    return sign_in_to_server(request, connection, fields, server_id)
    return None


def _save(request: ActorRequest, fields: JsonObject, server_id: str) -> HttpResponse:
    if server_id:
        server = get_changeable_server(request.actor, server_id)
        # The form has no place for a header that is switched off.
        headers = fields["headers"] + [row for row in server.headers if not row["enabled"]]
        reconnect_server(request.actor, server_id=server.id, changes={**fields, "headers": headers})
        toast(request, "The server answered, and its connection is saved")
    else:
        server = register_server(request.actor, fields=fields)
        toast(request, f"Connected to {server.name}")
    return go(request, server_url(server))


def _build_forms(request: ActorRequest, server: McpServer | None) -> tuple[ServerForm, AuthForm]:
    actor, form = request.actor, ServerForm(posted(request))
    credential = credential_of(server) if server else {}
    if server:
        sent = (f"{row['key']}: {row['value']}" for row in server.headers if row["enabled"])
        form.initial = {
            "url": server.url,
            "name": server.name,
            "headers": "\n".join(sent),
            "connection": credential["connectionId"],
            "customer": server.customer_id,
        }
    if connections := connection_choices(actor, credential.get("connectionId")):
        choices = [("", "Enter one for this server"), *connections]
        form.fields["connection"] = forms.ChoiceField(
            label="Credential", choices=choices, required=False
        )
    customers = customer_choices(actor) if actor.is_org_admin else []
    if len(customers) > 1 or (customers and server and server.customer_id):
        choices = [("", "The whole organization"), *customers]
        form.fields["customer"] = forms.ChoiceField(
            label="Belongs to",
            choices=choices,
            required=False,
            help_text="A customer sees the organization's tools once its agents have them.",
        )
    return form, AuthForm(posted(request), stored=credential.get("auth"), is_shared=True)


def _to_fields(form: ServerForm, auth: AuthForm) -> JsonObject:
    entered = form.cleaned_data
    fields = {name: entered[name] for name in ("url", "name", "headers")}
    if "customer" in entered:
        fields["customerUID"] = entered["customer"] or None
    if connection_id := entered.get("connection"):
        return {**fields, "connectionId": connection_id}
    # A key that is typed into a header or the URL is moved to `auth`, which is encrypted.
    address = {"baseUrl": fields["url"], "headers": fields["headers"], "auth": auth.to_auth()}
    moved = move_credentials(address)[0]
    return {**fields, "url": moved["baseUrl"], "headers": moved["headers"], "auth": moved["auth"]}


def server_url(server: McpServer) -> str:
    return f"{reverse('mcp:edit')}?id={server.id}"
