"""What follows when a held or unknown call ends, after it was answered."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from logs_app.entries import amend_log
from logs_app.models import NOT_SUCCEEDED, CallLog
from oktivo.core.ids import first_id_at
from tools_app.models import Claim
from tools_app.runtime.answers import EXPIRED, settled
from tools_app.runtime.limiting import limit_key_of, refund

_UNANSWERED = "Expired unanswered"
# A repeat's id sorts before its write's if it began first, or on a slower clock.
_EARLIEST_REPEAT = timedelta(minutes=5)


def update_repeats(claim: Claim, outcome: str, error: str | None) -> None:
    """Gives the log rows of the write's repeats its outcome. What the model got stays."""
    candidates = CallLog.unscoped.filter(
        NOT_SUCCEEDED,
        outcome__in=("held", "unknown", "failed"),
        organization_id=claim.organization_id,
        id__gte=first_id_at("log", claim.created_at - _EARLIEST_REPEAT),
        agent_id=claim.agent_id,
        repeated=True,
    )
    candidates.alias(text=Cast("detail", TextField())).filter(
        text__contains=f'"repeatOf":"{claim.id}"'
    ).update(outcome=outcome, error=error or "")


def expire_holds_among(claims: QuerySet[Claim]) -> int:
    """They already read as expired; this drops what they kept, and tells their log rows."""
    held, expired = claims.filter(sealed_call__gt="", state="held", ends_at__lt=timezone.now()), 0
    for claim in held:
        closed = settled(claim, EXPIRED)
        with transaction.atomic():
            if held.filter(id=claim.id).update(
                state=closed.state,
                intent=closed.intent,
                sealed_call="",
                sealed_answer=closed.sealed_answer,
            ):
                refund(limit_key_of(claim))
                amend_log(claim.id, note=_UNANSWERED, outcome="failed", error=EXPIRED.error)
                update_repeats(claim, "failed", EXPIRED.error)
                expired += 1
    return expired
