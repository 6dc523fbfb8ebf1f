"""Writes log rows. Every value is masked first, and truncated second."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from logs_app.details import DETAIL_COLUMNS, pack_detail
from logs_app.incidents import track_incidents
from logs_app.models import IN_CONVERSATION, CallLog, Incident
from oktivo.core.content import Content
from oktivo.core.credential_detection import names_a_credential
from oktivo.core.http import Header
from oktivo.core.ids import first_id_at
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.limits import MAX_LOGGED_BODY_BYTES
from oktivo.core.pairs import escape
from oktivo.core.raw_json import RawJson
from oktivo.core.redaction import MASK, Redactor
from oktivo.core.sensitive import Sensitive, redactor_of
from oktivo.core.truncation import cut_result, cut_text
from oktivo.db.bulk import upsert
from oktivo.db.pacing import pause_after, purge
from oktivo.db.planner import unindexed

_ESCAPED_MASK = escape(MASK)
_LONGEST_LINE = 8000
_ROWS_PER_MASKING = 50
_QUOTING = ("arguments", "heard", "request", "response", "result", "reason")
_ENDING_COLUMNS = (
    *("outcome", "error", "tag", "was_sent", "status"),
    *("duration_ms", "running_until", *DETAIL_COLUMNS),
)


@dataclass(slots=True)
class Scrubber:
    """Masks secrets and sensitive data in the parts of one call, for its log row."""

    redactor: Redactor
    # Keys whose values are masked wherever they stand.
    sensitive: Sensitive | None = None

    @classmethod
    def of(
        cls, secrets: Redactor, sensitive: Sensitive, holders: Json, reply: Content | None = None
    ) -> Self:
        """`holders` has every other part of the call in which a sensitive value may be seen."""
        values = sensitive.values_in(holders)
        if reply and not reply.is_clean:
            values += sensitive.values_in(reply.body, reply.written)
        # A secret that is echoed under a sensitive name has been masked already.
        if all(value == MASK for value in values):
            return cls(secrets)
        return cls(secrets | redactor_of(values), sensitive)

    def value(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.body(value)
        # Raw JSON comes from a reply that has been scrubbed of secrets.
        if self.sensitive or not isinstance(value, RawJson):
            value = self.scrub(value)
        return cut_result(value, MAX_LOGGED_BODY_BYTES)

    def reply(self, scrubbed: Content) -> Json:
        """A body that has been scrubbed of secrets already."""
        if self.sensitive or isinstance(scrubbed.body, str):
            return self.value(scrubbed.body)
        return cut_result(scrubbed.body, MAX_LOGGED_BODY_BYTES, size=len(scrubbed.written))

    def body(self, value: Json) -> str:
        return cut_text(as_text(self.scrub(value)))

    def line(self, text: str) -> str:
        return cut_text(self.redactor.text(text).replace(_ESCAPED_MASK, MASK), _LONGEST_LINE)

    def request(
        self, method: str, url: str, headers: Iterable[Header], body: Json | bytes
    ) -> JsonObject:
        """A request as logs show it."""
        body = body.decode() if isinstance(body, bytes) else body
        return {
            "method": method,
            "url": self.line(url),
            "headers": self.headers(headers),
            "body": None if body is None else self.body(body),
        }

    def headers(self, headers: Iterable[Header]) -> JsonObject:
        return {name: self._header(name, value) for name, value in headers}

    def _header(self, name: str, value: str) -> str:
        is_masked = value in (f"Bearer {MASK}", f"Basic {MASK}")
        return MASK if names_a_credential(name) and not is_masked else self.line(value)

    def scrub(self, value: Json) -> Json:
        value = self.sensitive.mask(value) if self.sensitive else value
        return self.redactor.text(value) if isinstance(value, str) else self.redactor.json(value)


def save_logs(logs: Sequence[CallLog]) -> None:
    """Adds the rows, or replaces those that were written before their call ended."""
    upsert(logs, _ENDING_COLUMNS)
    track_incidents(logs)


def load_log(log_id: str) -> CallLog | None:
    """Checks no permission: the runtime has already done so."""
    return CallLog.unscoped.filter(id=log_id).first()


def amend_log(
    log_id: str, *, note: str = "", detail: JsonObject | None = None, **columns: Json
) -> None:
    """Records what became of a call after it was answered."""
    if log := load_log(log_id):
        stored = log.detail
        notes = [*stored["notes"], *filter(None, [note])]
        amended = pack_detail({**stored, **(detail or {}), "notes": notes})
        CallLog.unscoped.filter(id=log_id).update(**amended, running_until=None, **columns)


def mask_logs(organization_id: str, tool_id: str, secrets: Redactor) -> None:
    """For values that were made secret after these calls were logged."""
    logs = CallLog.unscoped.filter(organization_id=organization_id, tool_id=tool_id)
    last_id = ""
    while True:
        with pause_after(), transaction.atomic():
            later = logs.filter(id__gt=last_id).order_by("id").select_for_update()
            batch = list(later.only(*DETAIL_COLUMNS)[:_ROWS_PER_MASKING])
            for log in batch:
                last_id, detail = log.id, log.detail
                masked = detail | {k: secrets.json(detail[k]) for k in _QUOTING if k in detail}
                if masked != detail:
                    logs.filter(id=last_id).update(**pack_detail(masked))
        if not batch:
            return


def erase_logs(agent_id: str, conversation_id: str) -> int:
    logs = CallLog.unscoped.filter(IN_CONVERSATION, conversation_id=conversation_id)
    return logs.filter(unindexed(Q(agent_id=agent_id))).delete()[0]


def oldest_kept_id() -> str:
    return first_id_at("log", timezone.now() - settings.LOG_RETENTION)


def purge_logs() -> int:
    purge(Incident.unscoped.filter(closed_at__lt=timezone.now() - settings.LOG_RETENTION))
    return purge(CallLog.unscoped.filter(id__lt=oldest_kept_id()))
