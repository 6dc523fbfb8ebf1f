"""Where a provider sends the person back to."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.connections.authorizations import Authorization
from oktivo.connections.connect_links import get_link
from oktivo.core.errors import Forbidden, Refusal
from oktivo.web.pages.authorizations import back_from_provider
from oktivo.web.pages.base import ActorRequest, go, page, toast
from oktivo.web.pages.connect.links import show_failure
from oktivo.web.pages.connect.sign_in import describe_connection
from oktivo.web.pages.mcp.connection import save_signed_in_server
from tools_app.actions.sign_ins import sign_in, sign_in_by_link


@page(role="anyone")
def finish_sign_in(request: ActorRequest, provider: str = "") -> HttpResponse:
    retry = reverse("settings:connections") if request.user.is_authenticated else ""
    try:
        authorization = back_from_provider(request)
        context = authorization.context
        retry = context.get("retry") or reverse(
            "connect:connection", args=[context["connectionId"]]
        )
        finish = _finish_for_link if "linkId" in context else _finish_for_user
        return finish(request, authorization)
    except Refusal as refusal:
        return show_failure(request, "The sign-in wasn't finished", refusal, retry)


def _finish_for_link(request: ActorRequest, authorization: Authorization) -> HttpResponse:
    link = get_link(authorization.context["linkId"])
    sign_in_by_link(link, authorization.exchange_form(request.GET.dict()))
    context = {**describe_connection(link.connection), "link": link}
    return render(request, "connect/done.html", context)


def _finish_for_user(request: ActorRequest, authorization: Authorization) -> HttpResponse:
    if not request.user.is_authenticated:
        raise Forbidden("You were signed out of Oktivo meanwhile")
    context = authorization.context
    connection = sign_in(
        request.actor,
        connection_id=context["connectionId"],
        terms=context["terms"],
        exchange=authorization.exchange_form(request.GET.dict()),
    )
    if "server" in context:
        return save_signed_in_server(request, connection, context["server"], context["serverId"])
    toast(request, f"{connection.name or 'The account'} is connected")
    return go(request, reverse("settings:connections"))
