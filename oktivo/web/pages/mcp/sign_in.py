"""The Connect button of an MCP server that asks for OAuth."""

from django import forms
from django.http import HttpResponse

from oktivo.connections.actions import create_connection
from oktivo.connections.models import Connection
from oktivo.connections.selectors import get_connectable, list_own_connections
from oktivo.core.api_model import without
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.oauth_presets import service_name
from oktivo.core.origins import origin_of
from oktivo.web.pages.base import ActorRequest, site_url
from oktivo.web.pages.connect.sign_in import callback_path, client_document_path, start_sign_in
from oktivo.web.pages.forms import Form, SecretField
from tools_app.mcp_servers.authorization import SignInOffer, get_client
from tools_app.mcp_servers.validation import ServerPlan


class ServerSignInForm(Form):
    """Its fields are for a provider that wants an app to be registered by hand."""

    prefix = "app"

    client_id = forms.CharField(label="Client ID", required=False)
    client_secret = SecretField()

    def __init__(self, request: ActorRequest, offer: SignInOffer) -> None:
        super().__init__(request.POST)
        self.request, self.offer = request, offer
        self.service = service_name(offer.auth["authorizeUrl"])
        self.redirect_url = site_url(request) + callback_path(offer.auth)
        self._document_url = site_url(request) + client_document_path(offer.auth)
        self.needs_own_client = offer.needs_own_client(self._document_url)

    def get_connection(self, plan: ServerPlan) -> Connection:
        return self._find_abandoned(plan) or add_connection(
            self.request, plan, {**self.offer.auth, **self._get_client()}
        )

    def _get_client(self) -> JsonObject:
        if client_id := self.cleaned_data["client_id"]:
            return {"clientId": client_id, "clientSecret": self.cleaned_data["client_secret"]}
        if self.needs_own_client:
            raise Invalid.about("app.clientId", "Enter the client ID of your app")
        return get_client(self.offer, self.redirect_url, self._document_url)

    def _find_abandoned(self, plan: ServerPlan) -> Connection | None:
        """The connection of an earlier try, so that each denied consent doesn't leave another."""
        if self.cleaned_data["client_id"]:
            return None
        unused = list_own_connections(self.request.actor).filter(
            name=plan.name, customer_id=plan.customer_id, mcp_servers=None, tools=None
        )
        wanted = {k: v for k, v in self.offer.auth.items() if v and k != "clientAuth"}
        for connection in unused:
            is_alike = all(connection.public_auth.get(k) == v for k, v in wanted.items())
            is_alike &= connection.origins == [origin_of(plan.wanted.url)]
            if is_alike and connection.needs_sign_in:
                return connection
        return None


def add_connection(request: ActorRequest, plan: ServerPlan, auth: JsonObject) -> Connection:
    fields = {"name": plan.name, "origins": [plan.wanted.url], "customerUID": plan.customer_id}
    return create_connection(request.actor, fields={**fields, "auth": auth})


def sign_in_to_server(
    request: ActorRequest, connection: Connection, fields: JsonObject, server_id: str
) -> HttpResponse:
    """The server is saved from `fields` once the person is back, and it has answered."""
    return start_sign_in(
        request,
        get_connectable(request.actor, connection.id),
        server=without(fields, frozenset({"auth"})),
        serverId=server_id,
        retry=request.get_full_path(),
    )
