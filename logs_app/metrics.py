"""What a process counts for Prometheus. No label names a tenant, an agent or a tool."""

from functools import cache

from prometheus_client import Counter, Histogram

from logs_app.models import CallLog

_CALLS = Counter("oktivo_calls", "Calls that have ended.", ["kind", "outcome", "error"])
_SECONDS = Histogram(
    "oktivo_call_duration_seconds",
    "How long calls took, the endpoint's time included.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
)
LOST_RECORDS = Counter("oktivo_lost_records", "Records of calls that were never committed.")

# Finding a series by its labels costs more than counting does.
_series = cache(_CALLS.labels)


def count_call(log: CallLog) -> None:
    _series(log.kind, log.outcome, log.error).inc()
    _SECONDS.observe(log.duration_ms / 1000)
