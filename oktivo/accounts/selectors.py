from collections.abc import Iterable

from django.db.models import QuerySet

from oktivo.accounts.access import Actor, M
from oktivo.accounts.models import ApiKey, AuditEntry, Customer, Organization, User
from oktivo.core.errors import NotFound


def get_organization(actor: Actor) -> Organization:
    return Organization.unscoped.get(id=actor.organization_id)


def list_organizations(actor: Actor) -> QuerySet[Organization]:
    actor.require_superadmin()
    return Organization.unscoped.all()


def list_customers(actor: Actor) -> QuerySet[Customer]:
    customers = Customer.unscoped.filter(organization_id=actor.organization_id, deleted_at=None)
    if actor.customer_id:
        customers = customers.filter(id=actor.customer_id)
    return customers.select_related("organization")


def name_customers(actor: Actor, customer_ids: Iterable[str]) -> dict[str, str]:
    """Names by id, for rows that the actor may see. Those outlive their customers."""
    customers = Customer.unscoped.filter(organization_id=actor.organization_id)
    return dict(customers.filter(id__in=set(customer_ids)).values_list("id", "name"))


def get_customer(actor: Actor, customer_id: str) -> Customer:
    return found(list_customers(actor), customer_id, "Customer")


def only_customer(actor: Actor) -> Customer | None:
    customers = list_customers(actor)[:2]
    return customers[0] if len(customers) == 1 else None


def owner_for(actor: Actor, customer_id: str | None) -> str | None:
    """The customer that a shared tool or connection will belong to; None for all of them."""
    return get_customer(actor, customer_id).id if customer_id else actor.customer_id


def list_users(actor: Actor) -> QuerySet[User]:
    actor.require_org_admin()
    return actor.owned(User.unscoped.all())


def find_user(email: str) -> User | None:
    """For the command line, where nobody is signed in."""
    return User.unscoped.filter(email=email.strip().lower()).first()


def find_active_user(**match: str) -> User | None:
    """For resetting a password, when nobody is signed in."""
    return User.unscoped.filter(is_active=True, **match).first()


def list_keys(actor: Actor) -> QuerySet[ApiKey]:
    """Members see only the keys that are limited to one of their agents."""
    keys = actor.owned(ApiKey.unscoped.all(), agent_field="agent_id")
    return keys.exclude(agent_id=None) if actor.user_id and not actor.is_org_admin else keys


def list_audit_entries(actor: Actor) -> QuerySet[AuditEntry]:
    actor.require_whole_customer()
    return actor.owned(AuditEntry.unscoped.all())


def found(rows: QuerySet[M], row_id: str, noun: str) -> M:
    """Returns the row. Raises the same `NotFound` for a foreign, deleted or missing one."""
    # `first()` would order the one row, which adds a third to the query's cost.
    row = None if "\0" in row_id else next(iter(rows.filter(pk=row_id)), None)
    if row is None:
        raise NotFound(f"{noun} not found")
    return row
