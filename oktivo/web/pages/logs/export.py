"""The filtered calls as CSV: streamed, safe to open in a spreadsheet, and easy on live calls."""

import csv
import io
from collections.abc import AsyncIterator, Iterable
from datetime import tzinfo

from django.http import StreamingHttpResponse
from django.utils import timezone

from logs_app.filters import LogFilter
from logs_app.models import CallLog
from logs_app.search import search_logs
from oktivo.accounts.access import Actor, Scope
from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.truncation import cut_text
from oktivo.web.pages.base import ActorRequest, page
from oktivo.web.pages.logs.filters import read_filter
from oktivo.web.streams import Piece, stream_rows

# Excel's limit is 32,767 characters.
_LONGEST_CELL = 32_000
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_HEADINGS = (
    *("time", "logId", "toolName", "agentName", "isShared", "source", "conversationId", "callId"),
    *("outcome", "error", "repeated", "durationMs", "method", "url", "status"),
    *("arguments", "result", "reason", "customerUID", "callerNumber", "userId"),
)


@page(Scope.LOGS_READ)
def export_calls(request: ActorRequest) -> StreamingHttpResponse:
    chunks = _stream(request.actor, read_filter(request), timezone.get_current_timezone())
    saved_as = f'attachment; filename="oktivo-calls-{timezone.localdate()}.csv"'
    headers = {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": saved_as}
    return StreamingHttpResponse(chunks, headers=headers)


def _stream(actor: Actor, wanted: LogFilter, zone: tzinfo) -> AsyncIterator[bytes]:
    after = ""

    def write_next(count: int) -> Piece:
        nonlocal after
        found = search_logs(actor, wanted, zone, limit=count, after=after, whole=True)
        after = found.next or ""
        return Piece(_write_rows(_cells(log, zone) for log in found.logs), not after)

    # Excel reads the file as UTF-8 only after this mark.
    return stream_rows("\ufeff".encode() + _write_rows([_HEADINGS]), write_next)


def _cells(log: CallLog, zone: tzinfo) -> Iterable[Json]:
    detail, request = log.detail, log.detail["request"] or {}
    return (
        log.created_at.astimezone(zone).isoformat(timespec="milliseconds"),
        *(log.id, log.tool_name, log.agent_name, log.is_shared, log.source),
        *(log.conversation_id, log.call_id, log.outcome, log.error, log.repeated, log.duration_ms),
        *(request.get("method"), request.get("url"), log.status),
        *(detail["arguments"], detail["result"], detail["reason"]),
        *(log.customer_id, log.caller_number, log.user_id),
    )


def _write_rows(rows: Iterable[Iterable[Json]]) -> bytes:
    # All quoted, for spreadsheets that split at semicolons.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        map(_as_cell, row) for row in rows
    )
    return text.getvalue().encode()


def _as_cell(value: Json) -> str:
    text = "" if value is None else cut_text(as_text(value), _LONGEST_CELL).replace("\0", "")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
