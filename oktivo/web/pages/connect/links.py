"""Connect links: making one, and the page that its holder sees."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Scope
from oktivo.connections.connect_links import cancel_link, create_link, open_link
from oktivo.core.errors import Forbidden, Refusal
from oktivo.web.one_time_links import connect_url
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, toast
from oktivo.web.pages.connect.sign_in import describe_connection, start_sign_in

_OTHER_ORGANIZATION = (
    "This link is from another organization than the one you are signed in to. "
    "If you expected that, open it in a private window"
)


@page(Scope.TOOLS_WRITE, methods=POST)
def make_link(request: ActorRequest, connection_id: str) -> HttpResponse:
    link, token = create_link(request.actor, connection_id=connection_id)
    url = connect_url(request, token)
    context = {"connection": link.connection, "link": link, "secret": url}
    return render(request, "connect/connection.html#link", context)


@page(Scope.TOOLS_WRITE, methods=POST)
def cancel(request: ActorRequest, connection_id: str) -> HttpResponse:
    cancel_link(request.actor, connection_id=connection_id)
    toast(request, "The link no longer works")
    return go(request, reverse("connect:connection", args=[connection_id]))


@page(methods=FORM, role="anyone")
def use_link(request: ActorRequest, token: str) -> HttpResponse:
    """Opening it uses nothing up, since mail scanners open links."""
    try:
        link = open_link(token)
        # Someone with an account could take a stranger's link for their own organization's.
        if request.user.is_authenticated and request.actor.organization_id != link.organization_id:
            raise Forbidden(_OTHER_ORGANIZATION)
    except Refusal as refusal:
        if request.htmx:
            raise
        return show_failure(request, "This link doesn't work", refusal)
    if request.method == "POST":
        return start_sign_in(request, link.connection, linkId=link.id, retry=request.path)
    context = {**describe_connection(link.connection), "link": link}
    return render(request, "connect/link.html", context)


def show_failure(
    request: ActorRequest, heading: str, refusal: Refusal, retry: str = ""
) -> HttpResponse:
    context = {"heading": heading, "message": refusal.message, "retry": retry}
    return render(request, "connect/failure.html", context, status=refusal.status)
