"""One call in full, and sending it again as a test."""

import shlex
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render

from logs_app.details import DETAIL_COLUMNS
from logs_app.labels import error_label
from logs_app.models import CallLog
from logs_app.selectors import get_log, list_conversation
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.selectors import name_customers
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import Json, JsonObject, as_text, parse_json
from oktivo.core.redaction import MASK
from oktivo.core.truncation import is_cut
from oktivo.web.pages.base import POST, ActorRequest, go, page, toast
from oktivo.web.pages.logs.labels import SOURCES, name_caller_of
from tools_app.actions.calls import list_waiting
from tools_app.actions.tool_tests import run_tool_test
from tools_app.models import Tool
from tools_app.runtime import CompiledTool, Trial
from tools_app.selectors import get_tool, list_tools

_NEIGHBOURS = 12
_CUT_MARKS = ("… [truncated: ", '{"truncated":true,"message":')


@page(Scope.LOGS_READ)
def show_call(request: ActorRequest, log_id: str) -> HttpResponse:
    log = get_log(request.actor, log_id)
    context = {"logs": [log], "call": present_call(request.actor, log)}
    return render(request, "logs/detail.html" if request.htmx else "logs/call.html", context)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def resend(request: ActorRequest, log_id: str) -> HttpResponse:
    log = get_log(request.actor, log_id)
    tool = get_tool(request.actor, log.tool_id)
    if obstacle := _obstacle_to_resending(log, tool):
        raise Conflict(obstacle)
    test_input = Trial.parse(
        {"arguments": log.detail["arguments"], "agentId": log.agent_id or None}
    )
    result = run_tool_test(request.actor, tool=tool, test_input=test_input)
    told = ". ".join([f"Sent again as a test. Its outcome: {result['outcome']}", *result["notes"]])
    toast(request, told, "success" if result["success"] else "warning")
    return go(request, f"/logs?toolId={tool.id}&log={result['logId']}")


def present_call(actor: Actor, log: CallLog) -> dict[str, Any]:
    """The `call` of `logs/detail.html`."""
    detail = log.detail
    request, late = detail["request"], detail.get("lateAnswer")
    tool = list_tools(actor).filter(id=log.tool_id).first() if log.tool_id else None
    is_open = _is_open(log)
    conversation = {"agentId": log.agent_id, "conversationId": log.conversation_id}
    return {
        "log": log,
        "source": SOURCES.get(log.source, log.source),
        "error": error_label(log.error),
        "caller": name_caller_of(log),
        "trace_id": detail["traceparent"].split("-")[1] if "traceparent" in detail else "",
        "customer": name_customers(actor, [log.customer_id]).get(log.customer_id),
        "attempts": [{**a, "words": error_label(a["error"] or "")} for a in detail["attempts"]],
        "arguments": _present_body(detail["arguments"]),
        "heard": _pair_heard(detail),
        "request": _present_body(request),
        "headers": list(request["headers"].items()) if request else [],
        "sent": _present_body(request and request["body"]),
        "received": _present_body(detail["response"] and detail["response"]["body"]),
        "late": _present_body(late and late["body"]),
        "earlier_sends": [_present_send(send) for send in detail.get("earlierSends", ())],
        "result": _present_body(detail["result"]),
        "curl": write_curl(request) if request and not detail.get("bodiesOmitted") else "",
        "tool": tool,
        "can_resend": tool and Scope.TOOLS_WRITE in actor.scopes and not is_open,
        "obstacle": _obstacle_to_resending(log, tool) if tool else "",
        "is_waiting": log.outcome != "succeeded" and list_waiting(actor).filter(id=log.id).exists(),
        "conversation_url": f"/logs?{urlencode(conversation)}",
        "timeline": _list_neighbours(actor, log) if log.conversation_id else [],
    }


def _pair_heard(detail: JsonObject) -> list[tuple[str, str, str]]:
    """Each argument that was changed: its name, what was heard, and what it became."""
    heard, used = detail.get("heard"), detail["arguments"]
    if not heard or is_cut(heard) or is_cut(used):
        return []
    return [(name, as_text(value), as_text(used.get(name))) for name, value in heard.items()]


def _present_send(send: JsonObject) -> dict[str, Any]:
    request, answer = send["request"], send["lateAnswer"] or send["response"]
    return {
        "request": request,
        "sent": _present_body(request and request["body"]),
        "status": answer and answer["status"],
        "received": _present_body(answer and answer["body"]),
    }


def write_curl(request: JsonObject) -> str:
    """Builds a cURL command from the masked log, so it has a placeholder for each secret."""
    lines = [["curl", "--globoff", "-X", request["method"], "--url", request["url"]]]
    for name, value in request["headers"].items():
        # To curl, "Name:" means to leave the header out, and "@name" to read a file.
        if not name.startswith("@"):
            lines.append(["-H", f"{name}: {value}" if value else f"{name};"])
    if request["body"] is not None:
        lines.append(["--data-raw", request["body"]])
    return " \\\n  ".join(map(shlex.join, lines))


def _present_body(value: Json) -> JsonObject | None:
    if value is None:
        return None
    text = as_text(value)
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(Invalid):
            value = parse_json(value)
    return {
        "value": value,
        "language": "text" if isinstance(value, str) else "json",
        "is_masked": MASK in text,
        "is_cut": any(mark in text for mark in _CUT_MARKS),
    }


def _is_open(log: CallLog) -> bool:
    return log.outcome in ("held", "unknown") and not log.was_put_off


def _obstacle_to_resending(log: CallLog, tool: Tool) -> str:
    if _is_open(log):
        return "This call isn't settled. Decide on it under Needs attention"
    arguments = _present_body(log.detail["arguments"])
    if arguments is None:
        return "The log doesn't hold this call's arguments"
    if arguments["is_cut"]:
        return "Some of the arguments are cut short in the log"
    if arguments["is_masked"]:
        return "The log hides sensitive arguments, such as a PIN, a token or a card number"
    if {each.source for each in CompiledTool(tool.spec, tool.id).placeholders} & {"user", "saved"}:
        return "The tool uses values of the caller or the conversation, which the log doesn't hold"
    return ""


def _list_neighbours(actor: Actor, log: CallLog) -> list[CallLog]:
    calls = list_conversation(actor, log).defer(*DETAIL_COLUMNS)
    before = calls.filter(id__lt=log.id).order_by("-id")[:_NEIGHBOURS]
    return [*list(before)[::-1], log, *calls.filter(id__gt=log.id).order_by("id")[:_NEIGHBOURS]]
