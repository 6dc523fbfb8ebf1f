"""Opens an incident when a tool's endpoint fails and closes it on recovery, alerting once each."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from logs_app.alerts import label_bound_connection, raise_alert
from logs_app.models import ENDPOINT_FAILURE, FORBIDDEN, CallLog, Incident
from oktivo.core.ids import first_id_at, new_id
from oktivo.db.fast_reads import Select, fetch_rows

# A tool that fails on and off would otherwise alert on every turn.
_FLAPPING_SPAN = timedelta(minutes=10)
_INCIDENTS_BEFORE_FLAPPING = 2
# One 403 may refuse one caller. This many in a row mean that the credential has lost its access.
_FORBIDDEN_IN_A_ROW = 3
_CALLS_LOOKED_AT = 2000

# Raw SQL: this runs with every batch of logs, and a queryset costs more than the rows do.
_FAILING = Select(
    f"SELECT tool_id, connection_id FROM {Incident._meta.db_table} WHERE closed_at IS NULL", []
)


def track_incidents(logs: Sequence[CallLog]) -> None:
    telling = [
        log
        for log in logs
        if log.tool_id
        and log.source != "test"
        and (
            log.tag == ENDPOINT_FAILURE
            or (log.was_sent and (log.outcome == "succeeded" or log.status == FORBIDDEN))
        )
    ]
    if not telling:
        return
    failing = set(fetch_rows(_FAILING))
    failures = {_endpoint(log): log for log in telling if log.tag}
    forbidden = {_endpoint(log): log for log in telling if log.status == FORBIDDEN}
    for endpoint, log in forbidden.items():
        if endpoint not in failures and _is_always_forbidden(log):
            failures[endpoint] = log
    successes = {
        _endpoint(log): log
        for log in telling
        if failing and _endpoint(log) in failing and log.outcome == "succeeded"
    }
    # Sorted, so that two processes lock the same rows in the same order.
    for endpoint in sorted(failures | successes):
        if endpoint not in failures:
            _close(successes[endpoint])
        elif endpoint in failing:
            flapping = _lock_open_incident(failures[endpoint])
            flapping.exclude(quiet_until=None).update(quiet_until=timezone.now() + _FLAPPING_SPAN)
        else:
            _open(failures[endpoint])


def close_incidents(tool_ids: Collection[str] | QuerySet[Any]) -> None:
    """Closes the incidents of deleted or inactive tools, without an alert."""
    Incident.unscoped.filter(tool_id__in=tool_ids, closed_at=None).update(closed_at=timezone.now())


def close_connection_incidents(connection_ids: QuerySet[Any]) -> None:
    """Closes the incidents of connections that fill no slot any more, without an alert."""
    incidents = Incident.unscoped.filter(connection_id__in=connection_ids, closed_at=None)
    incidents.update(closed_at=timezone.now())


def close_idle_incidents() -> None:
    """An incident lasts no longer than the log that shows its tool failing."""
    oldest = first_id_at("log", timezone.now() - settings.LOG_RETENTION)
    calls = CallLog.unscoped.filter(tool_id=OuterRef("tool_id"), id__gte=oldest)
    calls = calls.alias(bound=Coalesce("connection_id", Value("")))
    is_called = Exists(calls.filter(bound=OuterRef("connection_id")))
    Incident.unscoped.filter(~is_called, closed_at=None).update(closed_at=timezone.now())


def _endpoint(log: CallLog) -> tuple[str, str]:
    """A tool with a slot has an endpoint for each connection, and each fails by itself."""
    return log.tool_id, log.connection_id or ""


def _is_always_forbidden(log: CallLog) -> bool:
    calls = CallLog.unscoped.filter(tool_id=log.tool_id).order_by("-id")
    oldest = calls.values_list("id", flat=True)[_CALLS_LOOKED_AT:].first() or ""
    sent = calls.filter(id__gt=oldest, connection_id=log.connection_id, was_sent=True)
    statuses = sent.exclude(source="test").values_list("status", flat=True)
    return list(statuses[:_FORBIDDEN_IN_A_ROW]) == [FORBIDDEN] * _FORBIDDEN_IN_A_ROW


def _incidents_of(log: CallLog) -> QuerySet[Incident]:
    return Incident.unscoped.filter(tool_id=log.tool_id, connection_id=log.connection_id or "")


def _lock_open_incident(log: CallLog) -> QuerySet[Incident]:
    """Skips one that a long action is closing, since every call would wait for that to commit."""
    free = _incidents_of(log).filter(closed_at=None).select_for_update(skip_locked=True)
    return Incident.unscoped.filter(id__in=list(free.values_list("id", flat=True)))


def _open(log: CallLog) -> None:
    now = timezone.now()
    recent = _incidents_of(log).filter(closed_at__gt=now - _FLAPPING_SPAN)
    is_flapping = recent.count() >= _INCIDENTS_BEFORE_FLAPPING
    _, is_new = Incident.unscoped.get_or_create(
        tool_id=log.tool_id,
        connection_id=log.connection_id or "",
        closed_at=None,
        defaults={
            "id": new_id("inc"),
            "organization_id": log.organization_id,
            "tool_name": log.tool_name,
            "connection_label": label_bound_connection(log),
            "error": log.error,
            "status": log.status,
            "quiet_until": now + _FLAPPING_SPAN if is_flapping else None,
        },
    )
    if is_new:
        raise_alert("failing", log)


def _close(log: CallLog) -> None:
    now = timezone.now()
    if _lock_open_incident(log).exclude(quiet_until__gt=now).update(closed_at=now):
        raise_alert("recovered", log)
