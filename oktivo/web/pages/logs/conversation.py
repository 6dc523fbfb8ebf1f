"""A conversation as a story: who called, and what came of each call."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.utils import dateformat
from django.utils.text import Truncator, capfirst

from logs_app.labels import error_label
from logs_app.models import CallLog
from logs_app.selectors import get_log, list_conversation
from oktivo.accounts.access import Scope
from oktivo.accounts.selectors import name_customers
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.truncation import is_cut
from oktivo.web.pages.base import POST, ActorRequest, go, page, toast
from oktivo.web.pages.labels import in_words
from oktivo.web.pages.logs.labels import SOURCES, advise, name_caller_of
from tools_app.actions.calls import list_waiting
from tools_app.actions.erasures import erase_caller_of, erase_conversation_of
from tools_app.selectors import list_tools

_ROWS = 50
_ARGUMENTS_SAID = 6
_LONGEST_VALUE = 80
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:00)?(Z|[+-]\d\d:\d\d)?)?")
_VERBS = {
    "succeeded": "ran",
    "failed": "tried to run",
    "unknown": "tried to run",
    "held": "asked to run",
}


@page(Scope.LOGS_READ)
def show_conversation(request: ActorRequest, log_id: str) -> HttpResponse:
    actor = request.actor
    log = get_log(actor, log_id)
    calls = list_conversation(actor, log).order_by("id")
    found = list(calls.filter(id__gt=request.GET.get("after", "").replace("\0", ""))[: _ROWS + 1])
    logs = found[:_ROWS]
    tools = list_tools(actor, deleted_too=True).in_bulk({each.tool_id for each in logs})
    titles = {tool_id: tool.spec.title for tool_id, tool in tools.items()}
    waiting = set(list_waiting(actor).filter(id__in=[each.id for each in logs]).values_list("id"))
    # One tool may hide the caller whom another shows.
    named = [each for each in (log, *logs) if each.user_key or each.number_key]
    shown = [each for each in named if each.caller_number or each.user_id]
    known = next(iter(shown or named), None)
    sought = known and (known.caller_number or known.user_id)
    context = {
        "log": log,
        "known": known,
        "caller": name_caller_of(known) if known else "",
        "calls_url": f"/logs?{urlencode({'caller': sought})}" if sought else "",
        "customer": name_customers(actor, [log.customer_id]).get(log.customer_id),
        "source": SOURCES.get(log.source, log.source),
        "rows": [
            _present_row(each, titles.get(each.tool_id), (each.id,) in waiting) for each in logs
        ],
        "next": logs[-1].id if len(found) > _ROWS else None,
        "can_erase": Scope.LOGS_WRITE in actor.scopes,
    }
    return render(request, "logs/conversation.html", context)


@page(Scope.LOGS_WRITE, methods=POST)
def erase_from_page(request: ActorRequest, log_id: str) -> HttpResponse:
    get_log(request.actor, log_id)
    erasers = {"caller": erase_caller_of, "conversation": erase_conversation_of}
    if (erase := erasers.get(request.POST.get("what", ""))) is None:
        raise Invalid("Choose whether to erase the caller or the conversation")
    erased = erase(request.actor, log_id=log_id)
    calls = f"{erased.calls} call{pluralize(erased.calls)}"
    conversations = f"{erased.conversations} conversation{pluralize(erased.conversations)}"
    toast(request, f"Erased {calls} and {conversations}")
    return go(request, "/logs?type=all")


def _present_row(log: CallLog, title: str | None, is_waiting: bool) -> dict[str, Any]:
    verb = "is running" if log.is_running else _VERBS.get(log.outcome, "asked to run")
    cause = "" if log.is_running or log.outcome == "succeeded" else error_label(log.error)
    return {
        "log": log,
        "verb": "asked again for" if log.repeated else "asked to run" if log.was_put_off else verb,
        "title": title or log.tool_name,
        "arguments": _say_arguments(log.detail["arguments"]),
        "cause": f"{cause} (HTTP {log.status})" if log.error == "http_status_error" else cause,
        "refusal": _say_refusal(log),
        "advice": advise(log),
        "is_waiting": is_waiting,
    }


def _say_refusal(log: CallLog) -> str:
    """Which rule or which values it was, as the agent was told."""
    result = log.detail.get("result")
    if not isinstance(result, dict):
        return ""
    if log.error == "rule_not_met" and (message := result.get("message")):
        return f"The agent was told: “{message}”"
    if log.error == "invalid_arguments" and isinstance(fields := result.get("fields"), dict):
        faults = "; ".join(f"{in_words(name)} {fault}" for name, fault in fields.items())
        return f"{capfirst(faults.rstrip('.'))}." if faults else ""
    return ""


def _say_arguments(arguments: Json) -> str:
    if not isinstance(arguments, dict) or is_cut(arguments):
        return ""
    said = [
        f"{in_words(name)} “{Truncator(_say(value)).chars(_LONGEST_VALUE)}”"
        for name, value in list(arguments.items())[:_ARGUMENTS_SAID]
    ]
    more = len(arguments) - len(said)
    return ", ".join(said) + (f" and {more} more" if more else "")


def _say(value: Json) -> str:
    if isinstance(value, dict | list):
        return ", ".join(map(_say, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str) and (found := _MOMENT.fullmatch(value)):
        # A time stays in the zone that it was given in, which is the one the caller spoke of.
        with suppress(ValueError):
            day = dateformat.format(moment := datetime.fromisoformat(value), "M j, Y")
            return f"{day}, {moment:%H:%M} {moment.tzname() or ''}".strip() if found[1] else day
    return ("yes" if value else "no") if isinstance(value, bool) else as_text(value)
