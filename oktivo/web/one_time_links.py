"""Links that work without a sign-in: to set a password, or to connect an account."""

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

_BACKENDS_THAT_DONT_SEND = (
    "django.core.mail.backends.console.EmailBackend",
    "django.core.mail.backends.dummy.EmailBackend",
)


def can_mail_links() -> bool:
    """A link that sets a password is as good as the password, so it is never printed."""
    return settings.EMAIL_BACKEND not in _BACKENDS_THAT_DONT_SEND


def reset_link(site: str, user_id: str, token: str) -> str:
    return site + reverse("account:reset", args=[user_id, token])


def connect_url(request: HttpRequest, token: str) -> str:
    return request.build_absolute_uri(settings.PUBLIC_URL + reverse("connect:link", args=[token]))
