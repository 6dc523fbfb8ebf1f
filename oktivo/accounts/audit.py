"""What every action shares: one transaction, one audit row, and one bump of the revision."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.models import AuditEntry, Organization
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject

P = ParamSpec("P")
T = TypeVar("T")


def action(write: Callable[Concatenate[Actor, P], T]) -> Callable[Concatenate[Actor, P], T]:
    """Runs a write in a transaction, one at a time for each organization.

    What an action has read, such as a count or a free name, therefore still holds when it commits.
    """

    @wraps(write)
    def run(actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with transaction.atomic():
            own = Organization.unscoped.filter(id=actor.organization_id)
            list(own.select_for_update(no_key=True).values_list("id"))
            return write(actor, *args, **kwargs)

    return run


def record(
    actor: Actor,
    event: str,
    subject_id: str,
    subject_name: str,
    *,
    customer_id: str | None = None,
    is_cached: bool = True,
    **details: Json,
) -> None:
    """Writes an audit row. Pass `is_cached=False` if calls never cache what has changed."""
    entry = describe_event(actor, event, subject_id, subject_name, customer_id, details)
    record_all(actor, [entry], is_cached=is_cached)


def record_all(actor: Actor, entries: Sequence[AuditEntry], *, is_cached: bool = True) -> None:
    AuditEntry.unscoped.bulk_create(entries)
    if entries and is_cached:
        Organization.unscoped.filter(id=actor.organization_id).update(revision=F("revision") + 1)


def describe_event(
    actor: Actor,
    event: str,
    subject_id: str,
    subject_name: str,
    customer_id: str | None,
    details: JsonObject,
) -> AuditEntry:
    """Builds an unsaved audit row, for `record_all`."""
    return AuditEntry(
        id=new_id("aud"),
        created_at=timezone.now(),
        organization_id=actor.organization_id,
        customer_id=customer_id,
        actor_id=actor.id,
        actor_label=actor.label,
        action=event,
        subject_id=subject_id,
        subject_name=subject_name,
        details=details,
    )
