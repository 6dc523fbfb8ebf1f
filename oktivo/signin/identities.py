"""From an account at the OpenID provider to the user whom it may sign in."""

from typing import NamedTuple

from oktivo.accounts.models import User
from oktivo.accounts.selectors import find_active_user
from oktivo.core.errors import Forbidden


class Identity(NamedTuple):
    # The provider and our app at it, within which the subject is unique and never reused.
    issuer: str
    subject: str
    email: str


def bind_user(identity: Identity) -> User:
    """The invited user with that address. Their first account at a provider is their only one."""
    issuer, subject, email = identity
    if (user := find_active_user(email=email)) is None:
        raise Forbidden(f"{email} has no access to Oktivo. Ask an admin for an invitation")
    row = User.unscoped.filter(id=user.id)
    row.exclude(sso_issuer=issuer).update(sso_issuer=issuer, sso_subject=subject)
    if not row.filter(sso_subject=subject).exists():
        raise Forbidden(
            f"{email} has signed in here with another account at the provider. "
            "If that was you, ask an admin for a reset link"
        )
    return user
