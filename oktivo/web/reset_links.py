"""A link that sets a password is as good as the password, so it is never printed."""

from django.conf import settings
from django.urls import reverse

_BACKENDS_THAT_DONT_SEND = (
    "django.core.mail.backends.console.EmailBackend",
    "django.core.mail.backends.dummy.EmailBackend",
)


def can_mail_links() -> bool:
    return settings.EMAIL_BACKEND not in _BACKENDS_THAT_DONT_SEND


def reset_link(site: str, user_id: str, token: str) -> str:
    return site + reverse("account:reset", args=[user_id, token])
