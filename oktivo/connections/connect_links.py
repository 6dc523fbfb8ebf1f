"""Links that let someone with no account sign one connection in, once."""

import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, record
from oktivo.accounts.authentication import actor_by_id, hash_token
from oktivo.connections.encryption import digest
from oktivo.connections.models import Connection, ConnectLink
from oktivo.connections.revocations import label_connection
from oktivo.connections.selectors import get_connectable
from oktivo.core.errors import NotFound, Refusal
from oktivo.core.ids import new_id

_LIFETIME = timedelta(days=7)
_GONE = "This link has expired, or has already been used. Ask whoever sent it for a new one"


@action
def create_link(actor: Actor, *, connection_id: str) -> tuple[ConnectLink, str]:
    """Replaces the connection's earlier link. Returns the token too, which isn't stored."""
    connection, token = get_connectable(actor, connection_id), secrets.token_urlsafe(32)
    list_links(connection).delete()
    link = ConnectLink.unscoped.create(
        id=new_id("lnk"),
        organization_id=actor.organization_id,
        connection=connection,
        digest=hash_token(token),
        terms=terms_of(connection),
        maker_id=actor.id,
        expires_at=timezone.now() + _LIFETIME,
    )
    _record(actor, "connection.link_created", connection)
    return link, token


@action
def cancel_link(actor: Actor, *, connection_id: str) -> None:
    connection = get_connectable(actor, connection_id)
    if list_links(connection).delete()[0]:
        _record(actor, "connection.link_cancelled", connection)


def list_links(connection: Connection) -> QuerySet[ConnectLink]:
    return ConnectLink.unscoped.filter(connection=connection)


def find_live_link(connection: Connection) -> ConnectLink | None:
    try:
        return _check(list_links(connection))
    except NotFound:
        return None


def open_link(token: str) -> ConnectLink:
    return _check(ConnectLink.unscoped.filter(digest=hash_token(token)))


def get_link(link_id: str) -> ConnectLink:
    """For a sign-in that began with the link's token."""
    return _check(ConnectLink.unscoped.filter(id=link_id))


def terms_of(connection: Connection) -> str:
    """A digest of what a person agrees to: whose connection it is, its app, and where it goes."""
    label = label_connection(connection)
    return digest(label and label.customer_id, sorted(connection.origins), connection.public_auth)


def _check(links: QuerySet[ConnectLink]) -> ConnectLink:
    live = links.filter(expires_at__gt=timezone.now())
    link = live.select_related("organization", "connection__customer").first()
    if link is None or link.terms != terms_of(link.connection):
        raise NotFound(_GONE)
    try:
        # A link can do no more than its maker still can.
        get_connectable(actor_by_id(link.organization_id, link.maker_id), link.connection_id)
    except Refusal:
        raise NotFound(_GONE) from None
    return link


def _record(actor: Actor, event: str, connection: Connection) -> None:
    if label := label_connection(connection):
        subject = (event, connection.id, label.name)
        record(actor, *subject, customer_id=label.customer_id, is_cached=False)
