"""The calls that wait for a person: those that are held, and writes of unknown outcome."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from oktivo.accounts.access import Actor
from tools_app.actions.calls import list_unsettled
from tools_app.models import Claim
from tools_app.models.claim import SETTLING_TIME


def list_waiting(actor: Actor) -> QuerySet[Claim]:
    now = timezone.now()
    return list_unsettled(actor).filter(
        Q(state="held", ends_at__gte=now)
        | Q(state="unknown")
        | Q(state="running", ends_at__lt=now - SETTLING_TIME)
    )
