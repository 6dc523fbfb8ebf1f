"""The Connect button, and the addresses that a provider knows Oktivo by."""

import hashlib

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Scope
from oktivo.connections.connect_links import find_live_link, terms_of
from oktivo.connections.models import Connection
from oktivo.connections.revocations import label_connection
from oktivo.connections.selectors import get_connectable, list_connections
from oktivo.connections.targets import check_target
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.oauth_presets import service_name
from oktivo.web.pages.authorizations import leave_for_provider
from oktivo.web.pages.base import FORM, ActorRequest, go, page, site_url


@page(Scope.TOOLS_WRITE, methods=FORM)
def connect(request: ActorRequest, connection_id: str) -> HttpResponse:
    stored = list_connections(request.actor).filter(id=connection_id.replace("\0", "")).first()
    if stored and stored.open().auth.lacks_secret:
        return go(request, reverse("settings:connection", args=[stored.id]))
    connection = get_connectable(request.actor, connection_id)
    if request.method == "POST":
        return start_sign_in(request, connection)
    context = {
        **describe_connection(connection),
        "redirect_url": site_url(request) + callback_path(connection.public_auth),
        "link": find_live_link(connection),
    }
    return render(request, "connect/connection.html", context)


@page(role="anyone")
def describe_client(request: ActorRequest, provider: str) -> HttpResponse:
    """A Client ID Metadata Document: its own URL is Oktivo's client ID at that provider."""
    site = site_url(request)
    document = {
        "client_id": site + request.path,
        "client_name": "Oktivo",
        "client_uri": site,
        "redirect_uris": [site + reverse("connect:callback", args=[provider])],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    return JsonResponse(document)


def start_sign_in(request: ActorRequest, connection: Connection, **context: Json) -> HttpResponse:
    auth = connection.public_auth
    check_target(auth["authorizeUrl"], "auth.authorizeUrl")
    params = {
        "scope": auth.get("scope", ""),
        **auth.get("authorizeParams", {}),
        "client_id": auth["clientId"],
    }
    context |= {"connectionId": connection.id, "terms": terms_of(connection)}
    return leave_for_provider(request, auth["authorizeUrl"], params, callback_path(auth), context)


def describe_connection(connection: Connection) -> dict[str, object]:
    auth = connection.public_auth
    return {
        "connection": connection,
        "label": label_connection(connection),
        "service": service_name(auth["authorizeUrl"]),
        "scopes": auth.get("scope", "").replace(",", " ").split(),
    }


def callback_path(auth: JsonObject) -> str:
    """An MCP server names its own provider, which could pass the person on to another, and be sent
    that one's code. A redirect URL for each such provider prevents this (RFC 9700, 4.4.2).
    """
    is_discovered = "resource" in auth.get("authorizeParams", {})
    return reverse("connect:callback", args=[_provider_key(auth)] if is_discovered else [])


def client_document_path(auth: JsonObject) -> str:
    return reverse("connect:client", args=[_provider_key(auth)])


def _provider_key(auth: JsonObject) -> str:
    return hashlib.sha256(f"{auth['authorizeUrl']} {auth['tokenUrl']}".encode()).hexdigest()[:32]
