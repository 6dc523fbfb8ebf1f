"""The end of a sign-in: its code is traded for tokens. No transaction is open meanwhile."""

from oktivo.accounts.access import Actor, system_actor
from oktivo.accounts.audit import action
from oktivo.connections.actions import finish_sign_in
from oktivo.connections.connect_links import get_link, list_links, terms_of
from oktivo.connections.models import Connection, ConnectLink
from oktivo.connections.selectors import get_connectable
from oktivo.connections.targets import check_target
from oktivo.connections.token_requests import TokenFailure, request_tokens
from oktivo.connections.token_store import TokenValues
from oktivo.core.auth import Auth
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.oauth_presets import instance_origin
from oktivo.core.origins import split_url
from tools_app.runtime import run_sync


def sign_in(
    actor: Actor, *, connection_id: str, terms: str, exchange: dict[str, str], link_id: str = ""
) -> Connection:
    """`terms` are the connection's when the person left for the provider."""
    auth = _get_unchanged(actor, connection_id, terms).open().auth
    try:
        tokens, answer = run_sync(lambda runtime: request_tokens(runtime.sender, auth, exchange))
    except TokenFailure as failure:
        raise Invalid(failure.detail) from None
    return _save(actor, connection_id, terms, link_id, auth, tokens, answer)


def sign_in_by_link(link: ConnectLink, exchange: dict[str, str]) -> Connection:
    actor = system_actor(link.organization_id, "Connect link")
    return sign_in(
        actor,
        connection_id=link.connection_id,
        terms=link.terms,
        exchange=exchange,
        link_id=link.id,
    )


@action
def _save(
    actor: Actor,
    connection_id: str,
    terms: str,
    link_id: str,
    auth: Auth,
    tokens: TokenValues,
    answer: JsonObject,
) -> Connection:
    if link_id:
        # Of two people who hold the same link, only the first finds it here.
        get_link(link_id)
    _get_unchanged(actor, connection_id, terms)
    connection = finish_sign_in(actor, connection_id=connection_id, auth=auth, tokens=tokens)
    list_links(connection).delete()
    # The new token may go where its issuer says, but named secrets were entered for other origins.
    if (origin := instance_origin(auth.token_url, answer.get("instance_url"))) and not auth.secrets:
        _adopt(connection, check_target(origin, "origins"))
    return connection


def _adopt(connection: Connection, origin: str) -> None:
    """Makes it the base URL's origin. A path that someone has entered is kept."""
    path = split_url(connection.base_url)[1] if connection.base_url else ""
    connection.origins = list(dict.fromkeys([*connection.origins, origin]))
    if connection.base_url != origin + path:
        connection.base_url = origin + path
        connection.is_url_set_by_member = bool(connection.customer_id)
    connection.save(update_fields=["origins", "base_url", "is_url_set_by_member"])


def _get_unchanged(actor: Actor, connection_id: str, terms: str) -> Connection:
    connection = get_connectable(actor, connection_id)
    if terms_of(connection) != terms:
        raise Conflict("The connection was changed during the sign-in: connect again")
    return connection
