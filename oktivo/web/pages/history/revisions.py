"""A tool's history. A restore holds only if the tool is still as the page showed it."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Feature, Scope
from oktivo.core.errors import Conflict, Invalid
from oktivo.web.pages.base import POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.diffs import diff_change
from oktivo.web.pages.forms import Form
from oktivo.web.pages.labels import reword
from tools_app.actions.restore import restore_tool
from tools_app.actions.tools import NAME_TAKEN
from tools_app.history import describe_revisions, list_revisions
from tools_app.selectors import get_tool, may_change
from tools_app.versions import list_pinned_agents


class RestoreForm(Form):
    revision = forms.IntegerField(required=False)
    # The tool's revision when the page was drawn.
    seen = forms.IntegerField()


@page(Scope.TOOLS_READ, Feature.DYNAMIC_TOOLS)
def show_history(request: ActorRequest, tool_id: str) -> HttpResponse:
    actor = request.actor
    tool = get_tool(actor, tool_id, deleted_too=True)
    revisions = paginate(request, list_revisions(actor, tool_id), 20)
    context = {
        "tool": tool,
        "page": revisions,
        "entries": [
            (entry, [diff_change(change) for change in entry.changes])
            for entry in describe_revisions(actor, list(revisions))
        ],
        "pinned": list_pinned_agents(actor, tool),
        "can_restore": may_change(actor, tool),
    }
    return render(request, "history/revisions.html", context)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def restore(request: ActorRequest, tool_id: str) -> HttpResponse:
    restore_as_seen(request, tool_id)
    return go(request, reverse("history:revisions", args=[tool_id]))


def restore_as_seen(request: ActorRequest, tool_id: str) -> None:
    """Restores, and reports the outcome in toasts, so the next page shows the tool afresh."""
    get_tool(request.actor, tool_id, deleted_too=True)
    form = RestoreForm(request.POST)
    if not form.is_valid():
        raise Invalid("Reload the page, and try again")
    number, seen = form.cleaned_data["revision"], form.cleaned_data["seen"]
    try:
        tool, warnings = restore_tool(
            request.actor, tool_id=tool_id, revision=number, expected_revision=seen
        )
    except Conflict as refusal:
        advice = ": rename or delete that one first" if refusal.message == NAME_TAKEN else ""
        toast(request, f"Nothing was restored. {reword(refusal.message)}{advice}", "error")
        return
    how = f" {'at' if warnings else 'as it was at'} revision {number}" if number else ""
    toast(request, f"{tool.name} is back{how}{', but not all of it' if warnings else ''}")
    if not tool.is_active and not warnings:
        warnings = ["It is still switched off: switch it on in the list of tools"]
    if warnings:
        toast(request, ". ".join(warnings), "warning")
