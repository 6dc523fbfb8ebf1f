"""What every action shares: one transaction, one audit row, and one bump of the revision."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.db import connection, transaction
from django.db.models import F, Model
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.models import AuditEntry, Organization
from oktivo.core.errors import Conflict
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.db.pacing import give_way, pause_after
from oktivo.db.rehearsal import Script, rehearse

P = ParamSpec("P")
T = TypeVar("T")

Write = Callable[Concatenate[Actor, P], T]

_MOST_REHEARSALS = 4
_OVERTAKEN = "Others kept saving changes meanwhile, so nothing was applied. Try again"

# The organization whose row the running action has locked.
_locked: ContextVar[str | None] = ContextVar("locked", default=None)


def action(write: Write[P, T]) -> Write[P, T]:
    """Runs a write in a transaction, one at a time for each organization.

    What an action has read, such as a count or a free name, therefore still holds when it commits.
    """

    @wraps(write)
    def run(actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with transaction.atomic():
            # On SQLite, beginning the transaction has taken the one write lock.
            if connection.features.has_select_for_update and _locked.get() != actor.organization_id:
                own = Organization.unscoped.filter(id=actor.organization_id)
                list(own.select_for_update(no_key=True).values_list("id"))
            outer = _locked.set(actor.organization_id)
            try:
                return write(actor, *args, **kwargs)
            finally:
                _locked.reset(outer)

    return run


def bulk_action(
    *, unread: Sequence[type[Model]] = (), is_unbounded: bool = False
) -> Callable[[Write[P, T]], Write[P, T]]:
    """An `action` that may save hundreds of rows. See `rehearse` for `unread`.

    Live calls wait for SQLite's one write lock, so there it is rehearsed, and the lock is held only
    to repeat its statements. If someone saved something meanwhile, it runs again as a plain action.
    One that `is_unbounded` could then hold the lock for seconds, so it is rehearsed again instead.
    """

    def decorate(write: Write[P, T]) -> Write[P, T]:
        @wraps(write)
        def run(actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> T:
            if connection.vendor == "sqlite" and not connection.in_atomic_block:
                for _ in range(_MOST_REHEARSALS if is_unbounded else 1):
                    with rehearse(actor.organization_id, unread=[AuditEntry, *unread]) as script:
                        revision = _read_revision(actor)
                        result = write(actor, *args, **kwargs)
                    with pause_after():
                        if script.is_empty or _perform(actor, script, revision):
                            return result
                if is_unbounded:
                    raise Conflict(_OVERTAKEN)
            with connection.execute_wrapper(_give_way_first):
                return action(write)(actor, *args, **kwargs)

        return run

    return decorate


def _give_way_first(execute: Callable[..., Any], *query: Any) -> Any:
    give_way()
    return execute(*query)


@action
def _perform(actor: Actor, script: Script, revision: int) -> bool:
    if is_current := _read_revision(actor) == revision:
        script.perform()
    return is_current


def _read_revision(actor: Actor) -> int:
    return Organization.unscoped.values_list("revision", flat=True).get(id=actor.organization_id)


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
    """Writes an audit row.

    Pass `is_cached=False` if calls never cache what has changed, and no `bulk_action` relies on it.
    """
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
