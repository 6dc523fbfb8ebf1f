"""The audit trail, in plain words."""

from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from agents_app.selectors import list_agents
from oktivo.accounts.access import Scope
from oktivo.accounts.models import AuditEntry
from oktivo.accounts.selectors import list_audit_entries, list_customers, name_customers
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.labels import in_words
from oktivo.web.pages.logs.tabs import present_tabs
from oktivo.web.pages.settings.layout import FEATURES
from oktivo.web.queries import refuse_unknown_filters

_ROWS = 50
_SUBJECTS = {
    "tool": "Tools",
    "agent": "Agents",
    "call": "Calls",
    "conversation": "Erasures",
    "connection": "Connections",
    "key": "API keys",
    "user": "Users",
    "customer": "Customers",
}
# "{}" is the subject. Any other event reads as its own name does: "deleted the agent {}".
_SENTENCES = {
    "tool.verified": "passed a test of the tool {}",
    "tool.saved_untested": "saved the tool {} without a test",
    "tool.linked": "linked the tool {} to {agentName}",
    "tool.unlinked": "unlinked the tool {} from {agentName}",
    "tool.migrated": "made the shared tool {} from inline ones",
    "agent.published": "published version {version} of {}",
    "agent.pinned": "switched {} to version {version}",
    "agent.unpinned": "unpinned {}, so that calls run its latest edits",
    "call.approved": "approved a call of {}",
    "call.declined": "declined a call of {}",
    "call.sent_again": "sent a call of {} again",
    "call.marked_done": "marked a call of {} as done",
    "call.marked_handled": "marked a failed call of {} as handled",
    "call.marked_not_done": "marked a call of {} as not done",
    "key.created": "created the API key {}",
    "key.revoked": "revoked the API key {}",
    "user.password_changed": "changed the password of {}",
    "user.reset_link_made": "made a password reset link for {}",
    "user.invited_again": "made a new invitation for {}",
    "user.second_factor_added": "added a second factor for {}",
    "user.second_factor_removed": "removed the second factor of {}",
    "user.recovery_code_used": "used a recovery code of {}",
    "organization.second_factor_required": "required a second factor in {}",
    "organization.second_factor_optional": "stopped requiring a second factor in {}",
    "organization.sso_required": "required single sign-on in {}",
    "organization.sso_optional": "stopped requiring single sign-on in {}",
    "conversation.erased": "erased a conversation of {}",
    "conversation.forgotten": "erased {}",
    "alerts.tested": "sent a test of {}",
    "plan.changed": "changed the plan of {}",
    "alerts.changed": "changed the settings of {}",
    "signing_secret.rotated": "rotated the {}",
    "connection.link_created": "made a connect link for {}",
    "connection.link_cancelled": "cancelled the connect link for {}",
    "connection.signed_in": "signed in for the connection {}",
    "vault.saved": "saved an end user's credential {}",
    "vault.deleted": "deleted an end user's credential {}",
    "runner.commanded": "told the runner {} to {command}",
}
_LINKS = {"tool": "/tools/{}/history", "agent": "/agents/{}", "call": "/logs?q={}"}
_NOTED = {
    "features": "Features",
    "scopes": "Scopes",
    "role": "Role",
    "origins": "Origins",
    "address": "Address",
    "email": "Email",
    "webhook": "Webhook",
    "calls": "Calls",
    "conversations": "Conversations",
}
_FIELDS = {"auth": "credential", "customerUID": "customer", "isActive": "on or off"}


@page(Scope.LOGS_READ)
def show_audit(request: ActorRequest) -> HttpResponse:
    refuse_unknown_filters(request.GET, ("q", "about", "after"))
    entries = list_audit_entries(request.actor).order_by("-id")
    if q := request.GET.get("q", "").strip()[:200]:
        named = Q(subject_name__icontains=q) | Q(actor_label__icontains=q)
        customers = list_customers(request.actor).filter(name__icontains=q).values("id")
        named |= Q(customer_id__in=customers)
        entries = entries.filter(named | Q(subject_id=q))
    if (about := request.GET.get("about")) in _SUBJECTS:
        entries = entries.filter(action__startswith=f"{about}.")
    if after := request.GET.get("after"):
        entries = entries.filter(id__lt=after)
    found = list(entries[: _ROWS + 1])
    named_ids = [entry.subject_id for entry in found]
    agent_ids = set(
        list_agents(request.actor).filter(id__in=named_ids).values_list("id", flat=True)
    )
    customer_names = name_customers(request.actor, map(_find_customer_id, found))
    context = {
        "rows": [_present_entry(entry, agent_ids, customer_names) for entry in found[:_ROWS]],
        "next": found[_ROWS - 1].id if len(found) > _ROWS else None,
        "subjects": _SUBJECTS,
    }
    part = "#results" if request.htmx.target == "results" else ""
    return render(request, f"logs/audit.html{part}", context | present_tabs(request, "audit"))


def _find_customer_id(entry: AuditEntry) -> str:
    """A change that only admins may see names its customer in its details."""
    return entry.customer_id or entry.details.get("customerUID") or ""


def _present_entry(
    entry: AuditEntry, agent_ids: set[str], customer_names: dict[str, str]
) -> dict[str, Any]:
    noun, _, verb = entry.action.partition(".")
    plain = f"{verb} the {noun} {{}}".replace("_", " ").replace("mcp", "MCP")
    halves = _SENTENCES.get(entry.action, plain).split("{}")
    before, after = (half.format_map(entry.details) for half in halves)
    # A deleted agent has no page.
    link = "" if noun == "agent" and entry.subject_id not in agent_ids else _LINKS.get(noun, "")
    return {
        "entry": entry,
        "before": before,
        "after": after,
        "link": link.format(entry.subject_id),
        "customer": customer_names.get(_find_customer_id(entry)),
        "notes": _describe_details(entry.details, is_update=verb in ("updated", "restored")),
    }


def _describe_details(details: JsonObject, *, is_update: bool) -> list[str]:
    if "features" in details:
        details = details | {"features": [FEATURES.get(key, key) for key in details["features"]]}
    notes = [f"{word}: {_list(details[name])}" for name, word in _NOTED.items() if name in details]
    if is_update and (changed := details.get("changed")):
        names = [_FIELDS.get(name) or in_words(name) for name in changed]
        notes.append(f"Changed: {_list(names)}")
    if is_update and details.get("authChanged"):
        notes.append("The credential was changed")
    if details.get("active") is False:
        notes.append("Can't sign in")
    return notes


def _list(value: Json) -> str:
    return (", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)) or "none"
