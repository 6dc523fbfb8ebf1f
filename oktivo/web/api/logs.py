from collections.abc import AsyncIterator
from datetime import datetime
from typing import cast

from django.http import StreamingHttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from logs_app.filters import LogFilter
from logs_app.models import CallLog
from logs_app.search import search_logs
from logs_app.selectors import find_logs, get_log
from oktivo.accounts.access import Actor, Scope
from oktivo.core.api_model import ReplyModel
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.results import Outcome
from oktivo.web.api.base import ApiView, Paging, operation
from oktivo.web.streams import Piece, stream_rows
from tools_app.actions.erasures import ErasureReply, ErasureRequest, erase


class LogReply(ReplyModel):
    log_id: str
    executed_at: datetime
    tool_id: str | None
    tool_name: str
    kind: str
    is_shared: bool
    agent_id: str | None
    agent_name: str
    customer_uid: str | None
    source: str
    call_id: str
    conversation_id: str | None
    caller_number: str | None
    user_id: str | None
    success: bool
    outcome: Outcome
    is_running: bool
    error: str | None
    tags: list[str]
    repeated: bool
    duration_ms: int
    arguments: Json
    request: JsonObject | None
    attempts: list[JsonObject]
    response: JsonObject | None
    result: Json
    reason: str
    notes: list[str]
    heard: JsonObject | None = None
    repeat_of: str | None = None
    late_answer: JsonObject | None = None
    earlier_sends: list[JsonObject] | None = None
    version: int | None = None
    traceparent: str | None = None
    bodies_omitted: bool = False


def present_log(log: CallLog) -> LogReply:
    return LogReply.model_construct(
        log_id=log.id,
        executed_at=log.created_at,
        tool_id=log.tool_id or None,
        tool_name=log.tool_name,
        kind=log.kind,
        is_shared=log.is_shared,
        agent_id=log.agent_id or None,
        agent_name=log.agent_name,
        customer_uid=log.customer_id or None,
        source=log.source,
        call_id=log.call_id,
        conversation_id=log.conversation_id or None,
        caller_number=log.caller_number,
        user_id=log.user_id,
        success=log.outcome == "succeeded",
        outcome=cast(Outcome, log.outcome),
        is_running=log.is_running,
        error=log.error or None,
        tags=[log.tag] if log.tag else [],
        repeated=log.repeated,
        duration_ms=log.duration_ms,
        **log.detail,
    )


def _stream_page(actor: Actor, ids: list[str], next_id: str | None) -> AsyncIterator[bytes]:
    """A page can be tens of megabytes, so only a few of its rows are in memory at a time."""
    separator = b""

    def write_next(count: int) -> Piece:
        nonlocal separator
        logs, content = find_logs(actor, ids[:count]), bytearray()
        # A row may have been erased since it was found.
        for log in filter(None, map(logs.get, ids[:count])):
            content += separator + dump_json(present_log(log))
            separator = b","
        del ids[:count]
        if not ids:
            content += b'],"next":%s}' % dump_json(next_id)
        return Piece(bytes(content), not ids)

    return stream_rows(b'{"success":true,"data":[', write_next)


class LogsView(ApiView):
    @operation(
        "List calls, newest first", Scope.LOGS_READ, query=LogFilter, reply=LogReply, is_paged=True
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        wanted, paging = self.query(LogFilter), self.query(Paging)
        found = search_logs(self.actor, wanted, limit=paging.limit, after=paging.after)
        page = _stream_page(self.actor, [log.id for log in found.logs], found.next)
        return StreamingHttpResponse(page, content_type="application/json")


class LogView(ApiView):
    @operation("Get one call", Scope.LOGS_READ, reply=LogReply)
    def get(self, request: Request, log_id: str) -> Response:
        return self.reply(present_log(get_log(self.actor, log_id)))


class ErasuresView(ApiView):
    @operation(
        "Erase a caller or a conversation",
        Scope.LOGS_WRITE,
        body=ErasureRequest,
        reply=ErasureReply,
    )
    def post(self, request: Request) -> Response:
        return self.reply(erase(self.actor, fields=self.fields))
