"""The secrets that sign webhook and function requests: the organization's, and each customer's."""

from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action, record
from oktivo.accounts.selectors import get_customer
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.connections.models import SigningSecret
from oktivo.core.ids import new_id
from oktivo.outbound.signing import new_signing_secret

# Long enough to deploy the new secret to every endpoint.
OVERLAP = timedelta(hours=24)

# Each secret with the time that it retires, the current one first.
SigningSecrets = tuple[tuple[str, datetime | None], ...]


def open_signing_secrets(organization_id: str, customer_id: str | None = None) -> SigningSecrets:
    rows = SigningSecret.unscoped.filter(organization_id=organization_id, customer_id=customer_id)
    rows.get_or_create(
        organization_id=organization_id,
        customer_id=customer_id,
        retires_at=None,
        defaults={"id": new_id("sig"), "sealed_value": encrypt(new_signing_secret())},
    )
    in_use = rows.exclude(retires_at__lte=timezone.now())
    ordered = in_use.order_by(F("retires_at").desc(nulls_first=True))
    return tuple((decrypt(row.sealed_value), row.retires_at) for row in ordered)


def show_signing_secrets(actor: Actor, customer_id: str | None = None) -> SigningSecrets:
    """Members see only their customer's secret. The organization's could forge any request."""
    actor.require(Scope.ORG_MANAGE)
    if not customer_id:
        actor.require_whole_organization()
        return open_signing_secrets(actor.organization_id)
    actor.require_whole_customer()
    return open_signing_secrets(actor.organization_id, get_customer(actor, customer_id).id)


@action
def rotate_signing_secret(actor: Actor, customer_id: str | None = None) -> SigningSecrets:
    show_signing_secrets(actor, customer_id)
    actor.require_whole_organization()
    rows = actor.owned(SigningSecret.unscoped.filter(customer_id=customer_id))
    # Only the previous secret stays valid, so rotating twice ends a leaked one at once.
    rows.exclude(retires_at=None).delete()
    rows.update(retires_at=timezone.now() + OVERLAP)
    subject_id = customer_id or actor.organization_id
    record(actor, "signing_secret.rotated", subject_id, "Signing secret", customer_id=customer_id)
    return open_signing_secrets(actor.organization_id, customer_id)
