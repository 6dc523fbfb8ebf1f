"""Sends a browser to an OAuth provider, and knows it again when it comes back."""

import secrets
from collections.abc import Mapping

from django.http import HttpResponse

from oktivo.connections.authorizations import Authorization, begin_authorization, take_authorization
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.base import ActorRequest, go, site_url

_BROWSER = "oauth_browser"


def leave_for_provider(
    request: ActorRequest,
    endpoint: str,
    params: Mapping[str, str],
    callback_path: str,
    context: JsonObject,
) -> HttpResponse:
    """Call it from a link or an htmx request: the CSP's form-action stops a form's redirect."""
    browser = request.session.setdefault(_BROWSER, secrets.token_urlsafe(32))
    redirect_uri = site_url(request) + callback_path
    return go(request, begin_authorization(browser, endpoint, params, redirect_uri, context))


def back_from_provider(request: ActorRequest) -> Authorization:
    """Uses up the request's state. Raises `Invalid` if that isn't this browser's, for this path."""
    browser, state = request.session.get(_BROWSER, ""), request.GET.get("state", "")
    return take_authorization(browser, site_url(request) + request.path, state)
