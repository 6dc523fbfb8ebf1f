"""The token in a link that sets a password. It ends with a new password or a sign-in."""

from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator, default_token_generator

from oktivo.accounts.models import User

_INVITATION_LIFETIME = timedelta(days=7)


class _InvitationTokens(PasswordResetTokenGenerator):
    """Django has one lifetime for all such tokens, so these are dated ahead."""

    def _now(self) -> datetime:
        ahead = _INVITATION_LIFETIME - timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT)
        return super()._now() + ahead


def make_password_token(user: User) -> str:
    return (_InvitationTokens() if user.is_invited else default_token_generator).make_token(user)
