"""An agent's published versions: publish, pin, roll back, and see what differs from live."""

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from agents_app.selectors import get_agent
from oktivo.accounts.access import Scope
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.base import POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.diffs import Diff, diff_change
from tools_app.actions.versions import pin_version, publish_version
from tools_app.models import Version
from tools_app.selectors import resolve_tools
from tools_app.versions import (
    compare_with_live,
    get_version,
    list_pin_warnings,
    list_publish_warnings,
    list_versions,
)


@page(Scope.AGENTS_READ)
def show_versions(request: ActorRequest, agent_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    versions = paginate(request, list_versions(request.actor, agent_id), 20)
    latest, asked = versions.paginator.count, request.GET.get("compare", "")[:9]
    number = int(asked) if asked.isdecimal() else agent.live_version or latest
    compared = get_version(agent, number) if number else None
    return show(
        request,
        "versions.html",
        agent,
        page=versions,
        latest=latest,
        warnings=list_publish_warnings(agent, resolve_tools(agent)),
        compared=compared,
        differences=_list_differences(compared) if compared else [],
    )


@page(methods=POST)
def publish(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, pins = request.actor, "pin" in request.POST
    with transaction.atomic():
        number = publish_version(actor, agent_id=agent_id).number
        if pins:
            pin_version(actor, agent_id=agent_id, version=number)
    toast(request, f"Version {number} published{', and calls now run it' if pins else ''}")
    return go(request, reverse("agents:versions", args=[agent_id]))


@page(methods=POST)
def pin(request: ActorRequest, agent_id: str, number: int | None = None) -> HttpResponse:
    agent = pin_version(request.actor, agent_id=agent_id, version=number)
    toast(request, f"Calls now run {f'version {number}' if number else 'your latest edits'}")
    for warning in list_pin_warnings(agent):
        toast(request, warning, "warning")
    return go(request, reverse("agents:versions", args=[agent_id]))


def _list_differences(version: Version) -> list[tuple[str, str, list[Diff]]]:
    found = compare_with_live(version)
    own = [("The agent's settings", "changed", found.agent)] if found.agent else []
    return [
        (name, status, [diff_change(change) for change in changes])
        for name, status, changes in own + [(t.tool_name, t.status, t.changes) for t in found.tools]
    ]
