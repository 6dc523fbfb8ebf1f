from django.db.models import QuerySet

from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import found
from oktivo.connections.models import Connection
from oktivo.core.auth import SECRET_NEEDED
from oktivo.core.errors import Conflict, Forbidden, Invalid, NotFound


def list_connections(actor: Actor) -> QuerySet[Connection]:
    connections = actor.owned_or_shared(Connection.unscoped.filter(is_private=False))
    return connections.none() if actor.agent_id else connections


def list_own_connections(actor: Actor) -> QuerySet[Connection]:
    """For browsing. An organization-wide connection's name may tell of another customer."""
    connections = list_connections(actor)
    return connections.filter(customer_id=actor.customer_id) if actor.customer_id else connections


def find_free_name(customer: Customer, wanted: str) -> str:
    """A name that none of the customer's connections has."""
    taken = set(Connection.unscoped.filter(customer=customer).values_list("name", flat=True))
    names = (wanted, *(f"{wanted} {number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def get_connection(actor: Actor, connection_id: str) -> Connection:
    return found(list_connections(actor), connection_id, "Connection")


def get_changeable(actor: Actor, connection_id: str) -> Connection:
    actor.require(Scope.TOOLS_WRITE)
    connection = get_connection(actor, connection_id)
    if not actor.can_change(connection.customer_id):
        raise Forbidden("Only an org admin can change an organization-wide connection")
    return connection


def get_connectable(actor: Actor, connection_id: str) -> Connection:
    """One that the actor may sign in to. A private one goes by its tools and servers."""
    actor.require(Scope.TOOLS_WRITE)
    private = Connection.unscoped.filter(organization_id=actor.organization_id, is_private=True)
    if connection := private.filter(id=connection_id).first():
        owners = {
            *connection.tools.filter(deleted_at=None).values_list("customer_id", flat=True),
            *connection.mcp_servers.values_list("customer_id", flat=True),
        }
        if not owners or not all(map(actor.can_change, owners)):
            raise NotFound("Connection not found")
    else:
        connection = get_changeable(actor, connection_id)
    if connection.needs_sign_in and not connection.takes_sign_in:
        raise Conflict(f"{SECRET_NEEDED}: edit the connection or tool that has it, and enter it")
    if not connection.takes_sign_in:
        raise Conflict("Only a connection with the authorization code grant is signed in to")
    return connection


def get_attachable(actor: Actor, connection_id: str) -> Connection:
    connection = get_connection(actor, connection_id)
    if not actor.can_change(connection.customer_id):
        raise Forbidden("Only an org admin can attach an organization-wide connection")
    return connection


def check_fits(
    connection: Connection, *, customer_id: str | None, origin: str, field: str = "connectionId"
) -> None:
    """Checks that this customer's tool or agent may use the connection for this origin."""
    if not connection.serves(customer_id):
        problem = f"{connection.name} is limited to one customer, and this isn't limited to them"
        raise Invalid.about(field, problem)
    if not connection.reaches(origin):
        raise Invalid.about(
            field,
            f"{connection.name} was saved for {', '.join(connection.origins)}. To use it with "
            f"{origin}, add that origin to it and enter its secret again",
        )
