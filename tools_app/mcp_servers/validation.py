"""What saving a server would store, checked in full with nothing written or sent."""

from dataclasses import dataclass

from pydantic import Field

from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.selectors import owner_for
from oktivo.connections.models import Connection
from oktivo.connections.selectors import check_fits
from oktivo.connections.targets import check_target
from oktivo.core.api_model import ApiModel, Line, Name, Url, without
from oktivo.core.auth import Credential
from oktivo.core.checks import parse_tool, placeholders_of
from oktivo.core.credential_detection import extract_embedded
from oktivo.core.errors import Forbidden, Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.spec import HeaderRow, ToolSpec
from tools_app.credentials import choose_connection, own_credential, with_secrets
from tools_app.models import McpServer
from tools_app.validation import ADD_TO_CONNECTION

# Ignored when sent, so that what GET returns can be sent back.
_READ_ONLY = frozenset(
    {"serverId", "orgUID", "protocolVersion", "offers", "syncedAt", "createdAt", "updatedAt"}
)


class ServerFields(ApiModel):
    url: Url = Field(min_length=1)
    name: Line = Field("", description="Its host, if left out")
    headers: tuple[HeaderRow, ...] = ()
    connection_id: Name | None = None
    customer_uid: Name | None = None
    tools: tuple[str, ...] | None = Field(
        None, description="The picked tools, by the server's names. Any other is deleted"
    )
    agent_ids: tuple[Name, ...] | None = Field(
        None, description="Replaces the agents of every picked tool"
    )


@dataclass(frozen=True, slots=True)
class ServerPlan:
    wanted: ServerFields
    customer_id: str | None
    # A request to the server, with no message yet.
    address: ToolSpec
    connection: Connection | None
    credential: Credential | None
    # The URL to store, and the named secrets that stand in it for the keys that were typed.
    url: str
    url_secrets: frozenset[str]

    @property
    def name(self) -> str:
        return self.wanted.name or origin_of(self.wanted.url).partition("://")[2][:200]


def plan_server(actor: Actor, fields: JsonObject, stored: McpServer | None = None) -> ServerPlan:
    """`fields` are as the API takes them: a whole server or, given `stored`, the changes to it."""
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    actor.require_whole_customer()
    kept = settings_of(stored) if stored else {}
    wanted = ServerFields.parse({**kept, **without(fields, _READ_ONLY | {"auth"})})
    if stored and actor.customer_id and not wanted.customer_uid:
        raise Forbidden("Only an org admin can share an MCP server with the whole organization")
    customer_id = owner_for(actor, wanted.customer_uid)
    origin, address = check_target(wanted.url, "url"), _parse_address(wanted)
    is_same = all(kept.get(name) == wanted.to_json()[name] for name in ("url", "headers"))
    if connection := choose_connection(actor, fields, stored, is_same):
        check_fits(connection, customer_id=customer_id, origin=origin)
    # Beside a connection, a generated part is likely an account's id, so only a sure key counts.
    typed = {"baseUrl": wanted.url, "headers": wanted.to_json()["headers"]}
    hidden, secrets = extract_embedded({**typed, "kind": "request" if connection else "mcp"})
    if secrets:
        if connection:
            raise Invalid.about("url", f"This holds a credential. {ADD_TO_CONNECTION}")
        address = _parse_address(wanted.model_copy(update={"url": hidden["baseUrl"]}))
        fields = with_secrets(fields, secrets)
    credential = connection.open() if connection else own_credential(fields, origin, stored)
    _check_placeholders(address, credential)
    return ServerPlan(
        wanted, customer_id, address, connection, credential, hidden["baseUrl"], frozenset(secrets)
    )


def settings_of(server: McpServer) -> JsonObject:
    owner = {"customerUID": server.customer_id}
    return {"name": server.name, "url": server.url, "headers": server.headers, **owner}


def _parse_address(wanted: ServerFields) -> ToolSpec:
    """Validates the server's URL and headers by the same rules as a tool's."""
    address = {"baseUrl": wanted.url, "headers": wanted.to_json()["headers"]}
    try:
        return parse_tool({"toolName": "server", "toolDescription": "Its address", **address})
    except Invalid as refusal:
        field, [problem, *_] = next(iter(refusal.errors.items()))
        raise Invalid.about("headers" if field.startswith("headers") else "url", problem) from None


def _check_placeholders(address: ToolSpec, credential: Credential | None) -> None:
    """Allows only secrets as placeholders, since a sync has no call to take other values from."""
    secrets = credential.auth.secrets if credential else {}
    for placeholder in placeholders_of(address):
        if placeholder.source != "secrets" or placeholder.path[0] not in secrets:
            field = "url" if placeholder.name in address.base_url else "headers"
            raise Invalid.about(field, f"{placeholder} isn't one of the credential's named secrets")
