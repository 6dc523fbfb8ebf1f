"""Single sign-on. It signs in users whom an admin has invited, and never makes one."""

import secrets

from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.urls import reverse

from oktivo.core.errors import Invalid, Refusal
from oktivo.signin.identities import bind_user
from oktivo.signin.oidc import IdentityProvider, discover, fetch_identity
from oktivo.web.pages.account.sessions import admit, wanted_page
from oktivo.web.pages.authorizations import back_from_provider, leave_for_provider
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.connect.links import show_failure
from tools_app.runtime import run_sync

_DISCOVERY_SECONDS = 600


@page(role="anyone")
def start(request: ActorRequest) -> HttpResponse:
    try:
        endpoint = _get_provider().authorization_endpoint
    except Refusal as refusal:
        return _fail(request, refusal)
    nonce = secrets.token_urlsafe(32)
    params = {"client_id": settings.OIDC_CLIENT_ID, "scope": "openid email", "nonce": nonce}
    context = {"nonce": nonce, "wanted": wanted_page(request)}
    return leave_for_provider(request, endpoint, params, reverse("account:sso-callback"), context)


@page(role="anyone")
def finish(request: ActorRequest) -> HttpResponse:
    try:
        provider, authorization = _get_provider(), back_from_provider(request)
        exchange, context = authorization.exchange_form(request.GET.dict()), authorization.context
        nonce = context["nonce"]
        user = bind_user(
            run_sync(lambda run: fetch_identity(run.sender, provider, exchange, nonce))
        )
    except Refusal as refusal:
        return _fail(request, refusal)
    return admit(request, user, context["wanted"], by_sso=True)


def _get_provider() -> IdentityProvider:
    if not settings.OIDC_ISSUER:
        raise Invalid("Single sign-on isn't set up on this server")
    provider: IdentityProvider | None = cache.get("oidc-provider")
    if provider is None:
        provider = run_sync(lambda runtime: discover(runtime.sender))
        cache.set("oidc-provider", provider, _DISCOVERY_SECONDS)
    return provider


def _fail(request: ActorRequest, refusal: Refusal) -> HttpResponse:
    return show_failure(request, "Single sign-on didn't work", refusal, settings.LOGIN_URL)
