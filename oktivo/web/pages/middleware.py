"""What holds for every page: it needs a sign-in, is never cached, and is in the viewer's zone."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.contrib.auth.views import redirect_to_login
from django.contrib.messages import get_messages
from django.http import HttpResponse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

from oktivo.accounts.authentication import actor_for
from oktivo.accounts.models import User
from oktivo.web.operations import API_ROOT
from oktivo.web.pages.base import ActorRequest, go


class PageMiddleware:
    def __init__(self, get_response: Callable[[ActorRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: ActorRequest) -> HttpResponse:
        if _is_api(request):
            return self.get_response(request)
        if isinstance(request.user, User):
            request.actor = actor_for(request.user)
        with timezone.override(_viewer_zone(request)):
            response = self.get_response(request)
        add_never_cache_headers(response)
        if request.htmx and not {"Location", "HX-Redirect", "HX-Refresh"} & set(response.headers):
            toasts = [{"text": str(m), "level": m.level_tag} for m in get_messages(request)]
            if toasts:
                response["X-Toasts"] = json.dumps(toasts)
        return response

    def process_view(self, request: ActorRequest, view: Any, *_: Any) -> HttpResponse | None:
        is_open = _is_api(request) or not getattr(view, "login_required", True)
        if is_open or request.user.is_authenticated:
            return None
        # Come back to the page that was open, not to a fragment or an action of it.
        wanted = request.get_full_path()
        if request.htmx:
            wanted = request.htmx.current_url_abs_path or "/"
        elif request.method != "GET":
            wanted = urlsplit(request.headers.get("Referer", "")).path or "/"
        return go(request, redirect_to_login(wanted).url)


def _is_api(request: ActorRequest) -> bool:
    return request.path.startswith(f"{API_ROOT}/")


def _viewer_zone(request: ActorRequest) -> tzinfo:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(request.COOKIES.get("timezone", "UTC")[:64])
    return UTC
