"""A person's trip to an OAuth provider and back. Its state works once, in the browser that left."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from django.utils import timezone

from oktivo.connections.encryption import decrypt, digest, encrypt
from oktivo.connections.models import PendingAuthorization
from oktivo.core.authorization_code import authorization_url, exchange_form
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject

_TIME_TO_SIGN_IN = timedelta(minutes=30)


@dataclass(frozen=True, slots=True)
class Authorization:
    redirect_uri: str
    verifier: str = field(repr=False)
    # Whatever the page that began it needs in order to finish.
    context: JsonObject = field(repr=False)

    def exchange_form(self, callback: Mapping[str, str]) -> dict[str, str]:
        return exchange_form(callback, self.redirect_uri, self.verifier)


def begin_authorization(
    browser: str, endpoint: str, params: Mapping[str, str], redirect_uri: str, context: JsonObject
) -> str:
    """Returns the URL to send the person to. `browser` is a secret that only theirs can show."""
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
    PendingAuthorization.unscoped.create(
        id=digest(browser, redirect_uri, state),
        sealed_details=encrypt({"verifier": verifier, "context": context}),
    )
    return authorization_url(
        endpoint, params, redirect_uri=redirect_uri, state=state, verifier=verifier
    )


def take_authorization(browser: str, redirect_uri: str, state: str) -> Authorization:
    """Raises `Invalid` unless this browser began it, for this redirect URL, and it is unused."""
    pending = PendingAuthorization.unscoped.filter(
        id=digest(browser, redirect_uri, state), created_at__gt=timezone.now() - _TIME_TO_SIGN_IN
    )
    row = pending.first()
    # Of two requests that race, only one deletes the row.
    if row is None or not pending.delete()[0]:
        raise Invalid(
            "This sign-in was already used, took too long, or was started in another browser"
        )
    details = decrypt(row.sealed_details)
    return Authorization(redirect_uri, details["verifier"], details["context"])


def purge_authorizations() -> None:
    cutoff = timezone.now() - _TIME_TO_SIGN_IN
    PendingAuthorization.unscoped.filter(created_at__lte=cutoff).delete()
