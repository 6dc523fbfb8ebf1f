"""Logs of calls that an agent server sent by itself, scrubbed like our own."""

from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import parse_qsl

from django.utils import timezone
from pydantic import Field

from agents_app.models import Agent
from logs_app.details import pack_detail
from logs_app.entries import Scrubber, save_logs
from logs_app.models import CallLog
from oktivo.accounts.selectors import found
from oktivo.core.api_model import ApiModel, ForeignId, Line, Name
from oktivo.core.credential_detection import names_a_credential
from oktivo.core.errors import Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json, JsonObject, as_text, parse_if_json
from oktivo.core.pairs import escape
from oktivo.core.redaction import MASK, Redactor
from tools_app.models import Tool
from tools_app.runtime import CompiledTool, compile_tool
from tools_app.versions import resolve_agent


class CallReport(ApiModel):
    tool_id: Name
    agent_id: Name
    success: bool
    conversation_id: ForeignId | None = None
    url: str | None = None
    method: Line | None = None
    request_headers: JsonObject | None = None
    request_body: Json = None
    response_status: Annotated[int, Field(ge=0, le=999)] | None = None
    response_body: Json = None
    duration_ms: Annotated[float, Field(ge=0, le=86_400_000)] | None = None
    error: str | None = None
    executed_at: datetime | None = None


def log_report(report: CallReport) -> CallLog:
    agent = found(Agent.unscoped.all(), report.agent_id, "Agent")
    tools = Tool.unscoped.filter(organization_id=agent.organization_id)
    tool = found(tools, report.tool_id, "Tool")
    if agent.live_version:
        # A pinned version may be on an older origin, with that origin's secret.
        tool = next((each for each in resolve_agent(agent).tools if each.id == tool.id), tool)
    now = timezone.now()
    executed_at = report.executed_at or now
    # A clock that runs ahead must not keep a row on top of the list, or past its retention.
    executed_at = min(executed_at if executed_at.tzinfo else executed_at.replace(tzinfo=UTC), now)
    if executed_at.year < 2000:
        raise Invalid.about("executedAt", "Send the time of the call, in ISO 8601")
    log_id = new_id("log", executed_at)
    log = CallLog(
        id=log_id,
        created_at=executed_at,
        organization_id=agent.organization_id,
        customer_id=agent.customer_id,
        agent_id=agent.id,
        agent_name=agent.name,
        tool_id=tool.id,
        tool_name=tool.name,
        kind=tool.kind,
        is_shared=tool.is_shared,
        source="internal",
        call_id=log_id.replace("log_", "call_"),
        conversation_id=report.conversation_id or "",
        outcome="succeeded" if report.success else "failed",
        error="" if report.success else _error_code(report),
        repeated=False,
        was_sent=False,
        status=report.response_status,
        duration_ms=round(report.duration_ms or 0),
        **pack_detail(_describe(report, compile_tool(tool, agent))),
    )
    save_logs([log])
    return log


def _error_code(report: CallReport) -> str:
    if not report.response_status:
        return "connection_failed"
    return "http_status_error" if report.response_status >= 300 else "declared_failure"


def _describe(report: CallReport, tool: CompiledTool) -> JsonObject:
    spec, keeps = tool.spec, tool.spec.log_bodies
    sent, received = parse_if_json(report.request_body), parse_if_json(report.response_body)
    sensitive = tool.sensitive
    hidden = {
        p.name for p in tool.placeholders if p.is_secret or any(map(sensitive.covers, p.path))
    }
    hidden_keys = {tool.auth.header_name.lower(), tool.auth.query_name.lower()} | {
        row.key.lower()
        for row in (*spec.headers, *spec.query)
        if any(name in row.value for name in hidden)
    }

    def is_hidden(key: str) -> bool:
        return key.lower() in hidden_keys or names_a_credential(key) or sensitive.covers(key)

    address, _, query = (report.url or "").partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    headers = [(name, as_text(value)) for name, value in (report.request_headers or {}).items()]
    # We don't know a user's own token, but its position in the request reveals it, for masking.
    placed = [
        text
        for key, value in (*pairs, *headers)
        if is_hidden(key)
        for text in (value, *value.split()[1:])
    ]
    form = dict(parse_qsl(sent)) if isinstance(sent, str) else None
    holders = [
        sent,
        form,
        received,
        address,
        dict(pairs),
        [value for _, value in headers],
        report.error,
    ]
    scrub = Scrubber.of(tool.redactor | Redactor(placed), sensitive, holders)

    query = "&".join(f"{escape(k)}={MASK if is_hidden(k) else escape(v)}" for k, v in pairs)
    is_url_safe = keeps and "@" not in address and not any(name in spec.full_url for name in hidden)
    is_body_safe = keeps and not any(
        p.is_user_secret and p.name in f"{spec.body_template}{spec.fixed_params}"
        for p in tool.placeholders
    )
    request = scrub.request(
        (report.method or spec.method).upper(),
        f"{address}?{query}".rstrip("?") if is_url_safe else spec.full_url,
        [(k, MASK if is_hidden(k) else v) for k, v in headers if keeps],
        sent if is_body_safe else None,
    )
    response = {"status": report.response_status, "body": scrub.value(received) if keeps else None}
    return {
        "arguments": None,
        "request": request,
        "response": response,
        "result": None,
        "reason": scrub.line(report.error or "") if keeps else "",
        "attempts": [],
        "notes": ["Reported by an agent server"],
    }
