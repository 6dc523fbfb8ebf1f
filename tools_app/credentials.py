"""The credential of a tool or an MCP server: its own `auth`, or a connection that many may use."""

from oktivo.accounts.access import Actor
from oktivo.connections.actions import save_private_connection
from oktivo.connections.models import Connection
from oktivo.connections.selectors import get_attachable
from oktivo.connections.targets import check_auth_targets
from oktivo.core.auth import NO_AUTH, Credential
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.redaction import Redactor
from tools_app.models import McpServer, Tool


def credential_of(owner: Tool | McpServer) -> JsonObject:
    """The API's `auth` and `connectionId` fields, without secrets."""
    attached = attached_connection(owner)
    return {"auth": own_auth(owner), "connectionId": attached.id if attached else None}


def attached_connection(owner: Tool | McpServer | None) -> Connection | None:
    connection = owner.connection if owner else None
    return connection if connection and not connection.is_private else None


def own_auth(owner: Tool | McpServer | None) -> JsonObject:
    """The owner's private credential, without its secrets."""
    connection = owner.connection if owner else None
    return connection.public_auth if connection and connection.is_private else {"type": "none"}


def open_credential(tool: Tool) -> Credential | None:
    return tool.connection.open() if tool.connection else None


def secret_names_of(owner: Tool | McpServer) -> set[str]:
    return owner.connection.secret_names if owner.connection else set()


def named_secrets_of(tool: Tool) -> Redactor:
    """A value that has been made a secret still stands in the revisions from before that."""
    if tool.connection is None or not tool.connection.secret_names:
        return Redactor()
    return Redactor(tool.connection.open().auth.secrets.values(), shortest=4)


def refuse_credential(fields: JsonObject, stored: Tool | None) -> None:
    """For a tool with a slot, which replaces the credential that it had."""
    had = credential_of(stored) if stored else {}
    for name in ("auth", "connectionId"):
        if fields.get(name) not in (None, "", {}, {"type": "none"}, had.get(name)):
            raise Invalid.about("connectionSlot", f"Use a slot or {name}, not both")


def choose_connection(
    actor: Actor, fields: JsonObject, stored: Tool | McpServer | None, sends_the_same: bool
) -> Connection | None:
    attached = attached_connection(stored)
    wanted = fields.get("connectionId", attached.id if attached and "auth" not in fields else None)
    if not wanted:
        return None
    if fields.get("auth") not in (None, {}, {"type": "none"}, own_auth(stored)):
        raise Invalid.about("connectionId", "Use a connection or auth, not both")
    # A member may keep a connection that an admin attached, but not aim it at anything new.
    if attached and attached.id == wanted and sends_the_same:
        return attached
    return get_attachable(actor, wanted.strip())


def attach_connection(
    actor: Actor,
    owner: Tool | McpServer,
    connection: Connection | None,
    credential: Credential | None,
) -> None:
    """Gives it the chosen connection, or else a private one that holds its own `auth`."""
    if connection or not credential:
        owner.connection = connection
    else:
        owner.connection = save_private_connection(actor, owner.connection, credential)


def with_secrets(fields: JsonObject, secrets: dict[str, str]) -> JsonObject:
    sent = fields.get("auth", {})
    auth = {"type": "none"} if sent is None else sent
    if not isinstance(auth, dict) or not isinstance(named := auth.get("secrets") or {}, dict):
        # It is about to be refused.
        return fields
    return {**fields, "auth": {**auth, "secrets": named | secrets}}


def own_credential(
    fields: JsonObject, origin: str, stored: Tool | McpServer | None
) -> Credential | None:
    private = stored.connection if stored else None
    before = private.open() if private and private.is_private else None
    origins = frozenset([origin] if origin else [])
    sent = fields.get("auth", {})
    auth = (before.auth if before else NO_AUTH).updated(
        {"type": "none"} if sent is None else sent,
        new_origin=before is not None and not origins <= before.origins,
    )
    check_auth_targets(auth)
    return None if auth.is_empty else Credential(auth, origins)
