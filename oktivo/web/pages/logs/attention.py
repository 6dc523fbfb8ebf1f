"""The calls that wait for a person, and that person's decisions."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from logs_app.entries import Scrubber
from logs_app.labels import error_label
from logs_app.models import CallLog
from logs_app.selectors import find_logs, get_log
from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.selectors import name_customers
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.redaction import Redactor
from oktivo.core.results import Ending
from oktivo.core.sensitive import Sensitive
from oktivo.core.truncation import is_cut
from oktivo.web.pages.base import POST, ActorRequest, Level, go, page, paginate, toast
from oktivo.web.pages.logs.labels import name_caller_of
from oktivo.web.pages.logs.tabs import present_tabs
from tools_app.actions.calls import dismiss_failure, list_waiting, settle_unknown
from tools_app.models import Claim, Tool
from tools_app.runtime import decide, describe_hold, run_sync, send_again
from tools_app.selectors import list_tools


@page(Scope.LOGS_READ)
def show_waiting(request: ActorRequest) -> HttpResponse:
    # Held calls come first, since they expire.
    waiting = list_waiting(request.actor).alias(is_held=Q(state="held"))
    claims = paginate(request, waiting.order_by("-is_held", "state", "id"), 20)
    context = {
        "page": claims,
        "rows": _present_claims(request.actor, list(claims)),
        "can_decide": Scope.INVOKE in request.actor.scopes,
    }
    return render(request, "logs/attention.html", context | present_tabs(request, "attention"))


@page(Scope.INVOKE, methods=POST)
def settle(request: ActorRequest, log_id: str) -> HttpResponse:
    actor, decision = request.actor, request.POST.get("decision")
    log = get_log(actor, log_id)
    if decision in ("done", "not_done"):
        settle_unknown(actor, log_id=log.id, was_done=decision == "done")
        toast(request, f"Marked {log.tool_name} as {decision.replace('_', ' ')}")
    elif decision == "handled":
        dismiss_failure(actor, log_id=log.id)
        toast(request, f"Marked {log.tool_name} as handled")
    elif decision == "send_again":
        result = run_sync(lambda runtime: send_again(runtime, actor, log.id))
        toast(request, *_describe_ending(log, result.ending, "Sent again"))
    elif decision in ("approve", "decline"):
        hold_id, approve = Claim(id=log.id).confirmation_id, decision == "approve"
        result = run_sync(lambda run: decide(run, actor, log.agent_id, hold_id, approve=approve))
        taken = "Decided already" if result.repeated else f"{decision.capitalize()}d"
        toast(request, *_describe_ending(log, result.ending, taken))
    else:
        raise Invalid.about(
            "decision", "Use approve, decline, done, not_done, send_again or handled"
        )
    return go(request, "/logs/attention")


def _describe_ending(log: CallLog, ending: Ending, taken: str) -> tuple[str, Level]:
    if ending.outcome == "succeeded":
        return f"{taken}: {log.tool_name} succeeded", "success"
    if ending.outcome == "pending":
        return f"{taken}: {log.tool_name} is still running. If it fails, it shows here", "info"
    if ending.error == "declined":
        return f"{taken}: {log.tool_name} wasn't run", "info"
    if ending.error == "confirmation_expired":
        return ending.detail, "warning"
    cause = error_label(ending.error or "")
    if ending.outcome == "unknown":
        return f"{taken}, but the outcome of {log.tool_name} is unknown. {cause}", "warning"
    return f"{taken}, but {log.tool_name} failed. {cause}", "error"


def _present_claims(actor: Actor, claims: Sequence[Claim]) -> list[dict[str, Any]]:
    logs = find_logs(actor, [claim.id for claim in claims])
    tools = list_tools(actor, deleted_too=True).in_bulk({log.tool_id for log in logs.values()})
    customers = name_customers(actor, (log.customer_id for log in logs.values()))
    rows = []
    for claim in claims:
        if log := logs.get(claim.id):
            hold = describe_hold(claim)
            arguments = _shown_arguments(log, tools.get(log.tool_id), hold["input"])
            was_cut = is_cut(arguments)
            arguments = arguments["result"] if was_cut else arguments
            rows.append(
                {
                    "log": log,
                    "customer": customers.get(log.customer_id),
                    "caller": name_caller_of(log),
                    "title": hold["displayName"],
                    "expires_at": hold["expiresAt"] if claim.state == "held" else None,
                    "has_failed": claim.state == "failed",
                    "cause": error_label(log.error),
                    "is_cut": was_cut,
                    "arguments": [(name, as_text(value)) for name, value in arguments.items()],
                }
            )
    return rows


def _shown_arguments(log: CallLog, tool: Tool | None, stored: Json) -> dict[str, Json]:
    """The arguments as logged, masked.

    If the tool logs none, a person still sees what to decide.
    """
    shown = log.detail["arguments"]
    if shown is None and tool:
        sensitive = Sensitive(tool.spec.sensitive_params, common=tool.spec.auto_mask)
        shown = Scrubber.of(Redactor(), sensitive, stored).value(stored)
    return shown if isinstance(shown, dict) else {}
