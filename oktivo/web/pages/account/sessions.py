"""The one way into a session. Whoever needs a second factor stays anonymous until they pass it."""

import time

from django.contrib.auth import login, logout
from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from oktivo.accounts.models import User
from oktivo.accounts.selectors import find_active_user
from oktivo.signin.requirements import needs_second_factor
from oktivo.web.pages.base import ActorRequest, go

_HALFWAY, _USED_SSO = "halfway", "used_sso"
# Enough to install an authenticator app.
_SECONDS_TO_FINISH = 20 * 60
_BACKEND = "django.contrib.auth.backends.ModelBackend"


def wanted_page(request: ActorRequest) -> str:
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if is_ours else "/"


def admit(request: ActorRequest, user: User, wanted: str, *, by_sso: bool) -> HttpResponse:
    """For a user whom a password or the provider has vouched for."""
    if not needs_second_factor(user):
        _open_session(request, user, by_sso)
        return go(request, wanted)
    logout(request)
    request.session[_HALFWAY] = {
        "id": user.id,
        "hash": user.get_session_auth_hash(),
        "until": time.time() + _SECONDS_TO_FINISH,
        "wanted": wanted,
        "by_sso": by_sso,
    }
    return go(request, reverse("account:code"))


def find_halfway_user(request: ActorRequest) -> User | None:
    """Whatever ends a user's sessions also ends a sign-in that waits for its code."""
    halfway = request.session.get(_HALFWAY)
    if not halfway or halfway["until"] < time.time():
        return None
    user = find_active_user(id=halfway["id"])
    return user if user and user.get_session_auth_hash() == halfway["hash"] else None


def finish_sign_in(request: ActorRequest, user: User) -> str:
    """Call it once the second factor is passed. Returns the page that the user wanted."""
    halfway = request.session[_HALFWAY]
    _open_session(request, user, halfway["by_sso"])
    return str(halfway["wanted"])


def has_used_sso(request: ActorRequest) -> bool:
    return bool(request.session.get(_USED_SSO))


def _open_session(request: ActorRequest, user: User, by_sso: bool) -> None:
    login(request, user, _BACKEND)
    request.session.pop(_HALFWAY, None)
    request.session[_USED_SSO] = by_sso
