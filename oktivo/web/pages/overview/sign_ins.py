"""The connections whose sign-in has stopped working, among those that the user may see."""

from typing import NamedTuple

from django.db.models import Q

from oktivo.accounts.access import Actor, Scope
from oktivo.connections.models import Connection
from oktivo.connections.revocations import ConnectionLabel, label_connection, list_revoked
from tools_app.mcp_servers.selectors import list_servers
from tools_app.selectors import list_tools


class LostSignIn(NamedTuple):
    connection: Connection
    label: ConnectionLabel
    can_reconnect: bool


def list_lost_sign_ins(actor: Actor) -> list[LostSignIn]:
    is_seen = (
        Q(is_private=False)
        | Q(id__in=list_tools(actor).values("connection_id"))
        | Q(id__in=list_servers(actor).values("connection_id"))
    )
    can_write, lost = Scope.TOOLS_WRITE in actor.scopes, []
    for connection in list_revoked(actor).filter(is_seen):
        label = label_connection(connection)
        if label and actor.can_change(label.customer_id):
            lost.append(LostSignIn(connection, label, can_write))
    return lost
