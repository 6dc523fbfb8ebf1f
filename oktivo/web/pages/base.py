"""The base of the pages. It checks a view's rules before it runs, and explains any refusal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, TypeVar, cast

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from oktivo.accounts.access import Actor, Feature, M, Scope
from oktivo.core.errors import MethodNotAllowed, Refusal
from oktivo.web.envelope import failure_headers
from oktivo.web.pages.labels import reword

View = TypeVar("View", bound=Callable[..., HttpResponseBase])
Audience = Literal["anyone", "user", "admin", "superadmin"]
Level = Literal["success", "info", "warning", "error"]

FORM = ("GET", "POST")
POST = ("POST",)
_HEADINGS = {403: "You don't have access", 404: "Not found"}


class ActorRequest(HttpRequest):
    actor: Actor
    htmx: HtmxDetails


@dataclass(frozen=True, slots=True)
class PageRules:
    scope: Scope | None
    feature: Feature | None
    methods: Sequence[str]
    role: Audience

    def check(self, request: ActorRequest) -> None:
        if ("GET" if request.method == "HEAD" else request.method) not in self.methods:
            raise MethodNotAllowed(self.methods)
        if self.role == "admin":
            request.actor.require_org_admin()
        if self.role == "superadmin":
            request.actor.require_superadmin()
        if self.role != "anyone":
            request.actor.require(self.scope, self.feature)


def page(
    scope: Scope | None = None,
    feature: Feature | None = None,
    *,
    methods: Sequence[str] = ("GET",),
    role: Audience = "user",
) -> Callable[[View], View]:
    """Declares a view's `PageRules`, which it keeps as `rules`."""
    rules = PageRules(scope, feature, methods, role)

    def declare(view: View) -> View:
        @wraps(view)
        def checked(request: ActorRequest, **address: Any) -> HttpResponseBase:
            try:
                rules.check(request)
                return view(request, **address)
            except Refusal as refusal:
                return _refuse(request, refusal)

        vars(checked).update(rules=rules, login_required=role != "anyone")
        return cast(View, checked)

    return declare


def toast(request: HttpRequest, text: str, level: Level = "success") -> None:
    """Queues a toast for this response or, if it redirects, for the page that follows."""
    text = reword(text)
    # A toast travels in a cookie or a header, and proxies refuse long ones.
    shown = text if len(text) <= 400 else f"{text[:400]}…"
    messages.add_message(request, messages.DEFAULT_LEVELS[level.upper()], shown)


def go(request: ActorRequest, url: str) -> HttpResponse:
    """Redirects with a full page load, also for an htmx request."""
    return HttpResponseClientRedirect(url) if request.htmx else HttpResponseRedirect(url)


def site_url(request: HttpRequest) -> str:
    """The server's public base URL."""
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def paginate(request: HttpRequest, rows: QuerySet[M], size: int = 50) -> Page[M]:
    """The page of ordered rows that `?page=` names, or the nearest. `{% pager %}` links them."""
    return Paginator(rows, size).get_page(request.GET.get("page"))


def _refuse(request: ActorRequest, refusal: Refusal) -> HttpResponse:
    headers = failure_headers(refusal)
    if request.htmx:
        toast(request, refusal.message, "error")
        return HttpResponse(status=refusal.status, headers=headers)
    heading = _HEADINGS.get(refusal.status, "That can't be done")
    context = {"heading": heading, "message": reword(refusal.message)}
    response = render(request, "refusal.html", context, status=refusal.status)
    for name, value in headers.items():
        response[name] = value
    return response
