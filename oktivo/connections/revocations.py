"""The connections whose sign-in has stopped working, and what people know each one as."""

from typing import Any, NamedTuple

from django.db.models import QuerySet

from oktivo.accounts.access import Actor
from oktivo.connections.models import Connection


class ConnectionLabel(NamedTuple):
    name: str
    customer_id: str | None
    customer_name: str


def list_revoked(actor: Actor) -> QuerySet[Connection]:
    """Private ones are included, so check who owns one before showing it."""
    connections = actor.owned_or_shared(Connection.unscoped.exclude(revoked_at=None))
    return connections.select_related("customer").order_by("revoked_at")


def label_connection(connection: Connection) -> ConnectionLabel | None:
    """A private one goes by the name of its server or tool, and has none if nothing uses it."""
    owner: Any = connection
    if connection.is_private:
        # These belong to an app that this one can't import.
        owner = owner.mcp_servers.first() or owner.tools.filter(deleted_at=None).first()
    if owner is None:
        return None
    return ConnectionLabel(
        owner.name, owner.customer_id, owner.customer.name if owner.customer else ""
    )
