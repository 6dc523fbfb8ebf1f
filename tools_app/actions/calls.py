"""Changes to calls that have been made: settling an unknown write, and purging."""

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from logs_app.entries import amend_log
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action, record
from oktivo.accounts.selectors import found
from oktivo.core.errors import Conflict
from oktivo.core.ids import first_id_at
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import CallFailure, Ending, failed
from oktivo.db.pacing import purge
from tools_app.models import CallCount, CallerCall, Claim, Erasure
from tools_app.models.claim import CLAIM_LIFETIME, SETTLING_TIME
from tools_app.runtime import (
    ERASURE_LIFETIME,
    expire_holds_among,
    live_claims,
    only_writes,
    settled,
    update_repeats,
)

_DONE = Ending("succeeded", {"message": "A person has checked, and this was done."})
_NOT_DONE = failed(CallFailure("declined", "A person has checked, and this was not done."))


def list_unsettled(actor: Actor) -> QuerySet[Claim]:
    """Held, running, unknown, or failed in the background. `Claim.state_at` tells them apart."""
    return actor.owned(live_claims().filter(sealed_call__gt=""), agent_field="agent_id")


def list_waiting(actor: Actor) -> QuerySet[Claim]:
    now = timezone.now()
    return list_unsettled(actor).filter(
        Q(state="held", ends_at__gte=now)
        | Q(state__in=("unknown", "failed"))
        | Q(only_writes(), state="running", ends_at__lt=now - SETTLING_TIME)
    )


@action
def settle_unknown(actor: Actor, *, log_id: str, was_done: bool) -> None:
    actor.require(Scope.INVOKE)
    claims = actor.owned(live_claims(), agent_field="agent_id").select_for_update()
    claim = found(claims, log_id, "Call")
    if claim.state_at(timezone.now()) != "unknown":
        raise Conflict("This call has been settled already")
    ending, words = (_DONE, "done") if was_done else (_NOT_DONE, "not done")
    if claim.state == "running":
        # The write's process died, and a write that came after its start may have undone it.
        claim.ends_at = claim.started_at
    settled(claim, ending).save()
    update_repeats(claim, ending.outcome, ending.error)
    cleared: JsonObject = {"error": ""} if was_done else {}
    amend_log(
        claim.id, note=f"Marked as {words} by {actor.label}", outcome=ending.outcome, **cleared
    )
    _audit(actor, f"call.marked_{words.replace(' ', '_')}", claim)


@action
def dismiss_failure(actor: Actor, *, log_id: str) -> None:
    """Takes a write that failed in the background off the list, once a person has seen to it."""
    actor.require(Scope.INVOKE)
    claim = found(actor.owned(live_claims(), agent_field="agent_id"), log_id, "Call")
    if not list_unsettled(actor).filter(id=claim.id, state="failed").update(sealed_call=""):
        raise Conflict("This call has been settled already")
    amend_log(claim.id, note=f"Marked as handled by {actor.label}")
    _audit(actor, "call.marked_handled", claim)


def expire_holds() -> None:
    expire_holds_among(Claim.unscoped.all())


def purge_claims() -> None:
    now = timezone.now()
    purge(Claim.unscoped.filter(id__lt=first_id_at("log", now - CLAIM_LIFETIME)))
    purge(Erasure.unscoped.filter(created_at__lt=now - ERASURE_LIFETIME))
    purge(CallerCall.unscoped.filter(expires_at__lt=now))
    purge(CallCount.unscoped.filter(created_at__lt=now - settings.LOG_RETENTION))


def _audit(actor: Actor, event: str, claim: Claim) -> None:
    record(actor, event, claim.id, claim.tool_name, customer_id=claim.customer_id, is_cached=False)
