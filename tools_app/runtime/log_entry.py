"""Builds a call's log row, with every secret and sensitive value masked."""

from contextlib import suppress
from datetime import datetime, timedelta

from logs_app.callers import digest_caller, name_caller
from logs_app.details import pack_detail
from logs_app.entries import Scrubber
from logs_app.models import ENDPOINT_FAILURE, CallLog
from oktivo.core.arguments import read_arguments
from oktivo.core.auth import authorize
from oktivo.core.caller import CALLER_NUMBER, NOBODY
from oktivo.core.formats import retell
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.read_back import ReadBackLine
from oktivo.core.redaction import MASK
from oktivo.core.results import CallFailure, Ending, unknown
from oktivo.db.bulk import new_row
from tools_app.runtime.prepare import masked_values
from tools_app.runtime.run import Run
from tools_app.runtime.toolbox import CompiledTool

INTERRUPTED = unknown(CallFailure("connection_failed", "No answer to this write was recorded"))
_NO_CALLER = dict.fromkeys(("caller_number", "user_id", "user_key", "number_key", "ending_key"))


def build_running_log(run: Run) -> CallLog:
    """The row that is committed before a write is sent. If we crash, it reads as unknown."""
    log = build_log(run, INTERRUPTED)
    log.running_until = ends_at(run)
    return log


def ends_at(run: Run) -> datetime:
    left = run.tool.spec.timeout_ms - run.elapsed_ms
    return datetime.now(run.created_at.tzinfo) + timedelta(milliseconds=left)


def build_log(run: Run, ending: Ending, *, repeat_of: str = "") -> CallLog:
    toolbox, tool, call = run.toolbox, run.tool, run.call
    detail = describe(run, ending) if tool.spec.log_bodies else _describe_without_bodies(run)
    detail["attempts"], detail["notes"] = run.delivery.attempts, run.notes
    if call.source == "retell" and not retell.fits(ending.result):
        detail["notes"] = [*run.notes, retell.CUT_NOTE]
    if repeat_of:
        detail["repeatOf"] = repeat_of
    if run.traceparent:
        detail["traceparent"] = run.traceparent
    if toolbox.version is not None:
        detail["version"] = toolbox.version
    columns = {
        "id": run.log_id,
        "created_at": run.created_at,
        "organization_id": toolbox.organization_id,
        "customer_id": toolbox.customer_id,
        "agent_id": toolbox.agent_id,
        "agent_name": toolbox.agent.name if toolbox.agent_id else "",
        "tool_id": tool.id,
        "connection_id": tool.bound_id,
        "tool_name": tool.spec.tool_name,
        "kind": tool.spec.kind,
        "is_shared": tool.is_shared,
        "source": call.source,
        "call_id": run.call_id,
        "conversation_id": call.conversation_id,
        "outcome": ending.outcome,
        "error": ending.error or "",
        "tag": ENDPOINT_FAILURE if run.delivery.is_endpoint_at_fault else "",
        "repeated": bool(repeat_of),
        "was_sent": bool(run.delivery.attempts),
        "status": run.delivery.status,
        "duration_ms": run.elapsed_ms,
        "running_until": None,
        **pack_detail(detail),
        **describe_caller(run),
    }
    return new_row(CallLog, columns)


def describe_caller(run: Run) -> dict[str, str | None]:
    """The log's columns for who is calling. A value that the tool hides leaves only its digest."""
    user, variables, tool = run.call.user, run.call.variables, run.tool
    if run.stored:
        user, variables = run.stored.user | user, run.stored.variables | variables
    if not user and CALLER_NUMBER not in variables:
        return _NO_CALLER
    caller = name_caller(user, variables, run.toolbox.agent.country)
    keys = digest_caller(run.toolbox.organization_id, caller)
    shown = caller if tool.spec.log_bodies else NOBODY
    number, user_id = shown.number, shown.user_id
    if tool.spec.sensitive_params and run.scrubber:
        scrub, covers = run.scrubber.scrub, tool.sensitive.covers
        hidden = {number} if covers(CALLER_NUMBER) else set()
        hidden |= {user_id} if any(map(covers, ("user_id", "id", "user"))) else set()
        hidden |= {value for value in (number, user_id) if scrub(value) != value}
        number, user_id = (None if value in hidden else value for value in (number, user_id))
    return {
        "caller_number": number,
        "user_id": user_id,
        "user_key": keys.user,
        "number_key": keys.number,
        "ending_key": keys.ending,
    }


def describe(run: Run, ending: Ending) -> JsonObject:
    """The call's arguments, request, response and result, masked."""
    scrub = run.scrubber = scrubber_for(run, ending.told)
    response = shown_response(run, scrub)
    content = run.delivery.content
    # In XML's text a short sensitive value can't be found, as it can in the data.
    is_sensitive_xml = content and content.xml and scrub.sensitive and isinstance(ending.told, str)
    if response and content and (ending.told is content.body or is_sensitive_xml):
        result = response["body"]
    elif run.tool.read_back and ending.error == "read_back_required":
        line = _shown_line(run, run.tool.read_back, scrub)
        result = shown_result(run.tool, {**ending.result, "say": line}, scrub)
    else:
        result = shown_result(run.tool, ending.told, scrub)
    arguments, request = _shown_input(run, scrub)
    heard = run.prepared.arguments and run.tool.checker.has_types and _shown_heard(run, scrub)
    return {
        **({"heard": heard} if heard else {}),
        "arguments": arguments,
        "request": request,
        "response": response,
        "result": result,
        "reason": ending.detail and scrub.line(ending.detail),
    }


def scrubber_for(run: Run, result: Json = None) -> Scrubber:
    tool, request = run.tool, run.prepared.request
    if not tool.sensitive:
        return Scrubber(run.redactor)
    holders = [
        _shown_arguments(run),
        # The user's token and the tool's secrets are masked already.
        {name: value for name, value in run.user.items() if name not in ("auth_token", "creds")},
        run.prepared.values.get("variable"),
        run.prepared.values.get("saved"),
        tool.spec.fixed_params,
        # A template may be the first to call a value `password`.
        request and [request.url, (request.body or b"").decode(errors="replace")],
        # So may a picked field's name. Any other result is a part of the reply.
        result if tool.spec.response_fields or not run.delivery.content else None,
    ]
    has_filters = tool.template and tool.template.filtered
    if run.prepared.arguments is not None and (tool.checker.has_types or has_filters):
        holders += _list_other_forms(run)
    return Scrubber.of(run.redactor, tool.sensitive, holders, run.delivery.content)


def _list_other_forms(run: Run) -> list[JsonObject]:
    """Sensitive values as heard, spoken and filtered, since a request or reply may quote those."""
    tool, values = run.tool, run.prepared.values
    forms = [_heard(run)]
    if not values:
        return forms
    for name, said in tool.checker.list_spoken(
        values["argument"], values["region"], tool.sensitive.covers
    ):
        forms.append({name: said})
    for placeholder in tool.template.filtered if tool.template else ():
        for name in filter(tool.sensitive.covers, placeholder.path):
            with suppress(CallFailure):
                forms.append({name: placeholder.text(values)})
    return forms


def _heard(run: Run) -> JsonObject:
    """The arguments that normalising or a repair changed, as the model gave them."""
    if not (sent := run.prepared.arguments):
        return {}
    given = read_arguments(run.call.arguments)
    return {name: value for name, value in given.items() if sent.get(name, value) != value}


def _shown_heard(run: Run, scrub: Scrubber) -> Json:
    heard, sent = _heard(run), run.prepared.arguments or {}
    # A card number in words is found only by what it became.
    if heard and scrub.scrub(sent) != sent:
        for name in heard:
            if scrub.scrub({name: sent[name]}) != {name: sent[name]}:
                heard[name] = MASK
    return heard and scrub.value(heard)


def shown_result(tool: CompiledTool, result: Json, scrub: Scrubber) -> Json:
    if tool.spec.response_fields and tool.renamed_sensitive:
        result = tool.renamed_sensitive.mask(result)
    return scrub.value(result)


def shown_response(run: Run, scrub: Scrubber) -> JsonObject | None:
    if run.delivery.status is None:
        return None
    return {
        "status": run.delivery.status,
        "body": scrub.reply(run.delivery.content) if run.delivery.content else None,
    }


def _shown_line(run: Run, line: ReadBackLine, scrub: Scrubber) -> str:
    """The line is filled again, since a value in its spoken form can't be searched for."""

    def hides(name: str, value: Json) -> bool:
        return run.tool.sensitive.covers(name) or scrub.scrub(value) != value

    return line.say(run.prepared.values, hides)


def _shown_input(run: Run, scrub: Scrubber) -> tuple[Json, JsonObject | None]:
    """The masked arguments and request. Cached, since a write is logged before and after."""
    if run.prepared.request and run.shown_input and run.shown_input[0] is scrub.redactor:
        _, arguments, request = run.shown_input
    else:
        arguments, built = scrub.value(_shown_arguments(run)), _shown_request(run, scrub)
        if built is None:
            return arguments, None
        request = built
        run.shown_input = (scrub.redactor, arguments, request)
    if run.delivery.added_headers:
        request = {
            **request,
            "headers": request["headers"] | scrub.headers(run.delivery.added_headers),
        }
    return arguments, request


def _shown_arguments(run: Run) -> Json:
    if run.prepared.arguments is not None:
        return run.prepared.arguments
    with suppress(CallFailure):
        return read_arguments(run.call.arguments)
    # In text that can't be parsed, a sensitive value can't be found.
    return MASK if run.tool.spec.sensitive_params else run.call.arguments


def _shown_request(run: Run, scrub: Scrubber) -> JsonObject | None:
    tool, request = run.tool, run.prepared.request
    if request is None or tool.template is None:
        return None
    if tool.masks_values:
        try:
            request = tool.template.build(masked_values(tool, run.prepared.values), run.call_id)
        except CallFailure:
            # A placeholder reaches inside a value that is masked whole.
            return _request_outline(run)
    request = authorize(request, tool.auth, masked=True)
    return scrub.request(request.method, request.url, request.headers, request.body)


def _request_outline(run: Run) -> JsonObject | None:
    """The request with only its URL template, since a filled URL holds arguments."""
    if run.prepared.request is None:
        return None
    url = run.tool.wire_spec.full_url
    return {"method": run.prepared.request.method, "url": url, "headers": {}, "body": None}


def _describe_without_bodies(run: Run) -> JsonObject:
    return {
        "arguments": None,
        "request": _request_outline(run),
        "response": None
        if run.delivery.status is None
        else {"status": run.delivery.status, "body": None},
        "result": None,
        "reason": "",
        "bodiesOmitted": True,
    }
