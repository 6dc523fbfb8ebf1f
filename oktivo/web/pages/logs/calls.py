"""The list of calls. Its filters and its open row are all in the URL."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.vary import vary_on_headers

from logs_app.filters import LogFilter
from logs_app.search import SearchResult, choose_index, count_logs, search_logs
from logs_app.selectors import list_logs
from logs_app.stats import ErrorCount
from oktivo.accounts.access import Actor, Scope
from oktivo.core.errors import Invalid
from oktivo.core.results import PUT_OFF
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.logs.detail import present_call
from oktivo.web.pages.logs.filters import (
    is_filtered,
    offer_choices,
    offer_period,
    read_filter,
    read_tab,
)
from oktivo.web.pages.logs.stats import present_errors
from oktivo.web.pages.logs.tabs import present_tabs

_ROWS = 50
_FAILURES_GROUPED = 200
_GROUPS_SHOWN = 4


@page(Scope.LOGS_READ)
@vary_on_headers("HX-Request", "HX-Target")
def show_calls(request: ActorRequest) -> HttpResponse:
    context = present_tabs(request, read_tab(request)) | {"is_filtered": is_filtered(request)}
    try:
        context |= _find_calls(request, read_filter(request))
    except Invalid as refusal:
        context["problem"] = refusal.message
    if request.htmx.target == "results":
        return render(request, "logs/calls.html#results", context)
    context |= {"period": offer_period(request), "choices": offer_choices(request)}
    return render(request, "logs/calls.html", context, status=400 if "problem" in context else 200)


def _find_calls(request: ActorRequest, wanted: LogFilter) -> dict[str, Any]:
    actor, after = request.actor, request.GET.get("after", "")
    found = search_logs(actor, wanted, timezone.get_current_timezone(), limit=_ROWS, after=after)
    context: dict[str, Any] = {"found": found, "logs": found.logs}
    context["count"], context["is_all_counted"] = _count(actor, wanted, found, after)
    open_id = wanted.log_id or request.GET.get("log")
    if open_id and (opened := list_logs(actor).filter(id=open_id).first()):
        context["call"] = present_call(actor, opened)
        if opened not in found.logs:
            context["logs"] = [opened, *found.logs]
    if found.logs and not (after or wanted.q or wanted.error):
        context |= _group_recent_errors(actor, wanted)
    if wanted.q and not wanted.conversation_id:
        # A conversation id is looked up by index, which finds calls too old for a text search.
        named = LogFilter.parse({"conversationId": wanted.q})
        context["names_conversation"] = bool(search_logs(actor, named, limit=1).logs)
    if wanted.q and not wanted.caller:
        context["names_caller"] = bool(choose_index(actor, LogFilter.parse({"caller": wanted.q})))
    context["is_by_number"] = bool(request.GET.get("q", "").strip()) and not wanted.q
    return context


def _count(actor: Actor, wanted: LogFilter, found: SearchResult, after: str) -> tuple[int, bool]:
    """How many calls match, and whether that is all of them or only the least there are."""
    shown = len(found.logs)
    if not (found.next or after):
        return shown, True
    if wanted.reads_details or found.reached:
        return shown, False
    count, is_all = count_logs(actor, wanted, timezone.get_current_timezone())
    return max(count, shown), is_all


def _group_recent_errors(actor: Actor, wanted: LogFilter) -> dict[str, Any]:
    if wanted.outcome not in (None, "failed"):
        return {}
    is_dated = bool(wanted.since or wanted.until)
    recent = {} if is_dated else {"since": timezone.now() - timedelta(1)}
    failed = wanted.model_copy(update={"outcome": "failed", **recent})
    found = search_logs(actor, failed, timezone.get_current_timezone(), limit=_FAILURES_GROUPED)
    failures = [log for log in found.logs if log.error not in PUT_OFF]
    counts = Counter((log.error, log.tool_id, log.tool_name) for log in failures)
    groups = [ErrorCount(*key, calls) for key, calls in counts.most_common(_GROUPS_SHOWN)]
    return {"errors": present_errors(groups), "failures": len(failures), "is_dated": is_dated}
