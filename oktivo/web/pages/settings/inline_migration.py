"""The superadmin's panel for migrating inline tools to shared ones, in every organization."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import list_organizations
from oktivo.core.errors import Conflict
from oktivo.web.pages.base import FORM, ActorRequest, page, toast
from tools_app.actions.inline_migration import migration_status, start_migration

_MOST_GROUPS_SHOWN = 500


@page(methods=FORM, role="superadmin")
def show_migration(request: ActorRequest) -> HttpResponse:
    """The panel alone. A POST starts a run, which is a dry one unless it says otherwise."""
    if request.method == "POST":
        try:
            start_migration(dry_run=request.POST.get("run") != "real", by=request.actor.label)
        except Conflict as refusal:
            toast(request, refusal.message, "warning")
    return render(request, "settings/migration.html", describe_migration(request.actor))


def describe_migration(actor: Actor) -> dict[str, Any]:
    status = migration_status()
    left = [(group, True) for group in status.errors]
    left += [(group, False) for group in status.skipped_groups]
    shown = left[:_MOST_GROUPS_SHOWN]
    organizations = list_organizations(actor).filter(id__in={group.org_uid for group, _ in shown})
    names = dict(organizations.values_list("id", "name"))
    return {
        "migration": status,
        "left": [(group, names.get(group.org_uid), is_error) for group, is_error in shown],
        "unshown": len(left) - len(shown),
    }
