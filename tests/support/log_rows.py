"""Log rows at chosen times, and in numbers that real calls would take too long to make."""

from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from django.db import IntegrityError

from logs_app.models import CallLog
from oktivo.core.ids import new_id
from oktivo.db.bulk import upsert
from oktivo.jobs.models import Job, JobState
from tests.support.servers import wait_for

_DETAIL = dict.fromkeys(["arguments", "request", "response", "result"])


def add_logs(tenant, agent_id, count=1, *, at=None, **columns):
    at = at or datetime.now(UTC)
    columns = {
        "organization_id": tenant.organization.id,
        "customer_id": tenant.customer.id,
        "agent_id": agent_id,
        "tool_name": "book",
        "kind": "request",
        "outcome": "succeeded",
        "duration_ms": 100,
        "detail": {**_DETAIL, "reason": "", "attempts": [], "notes": []},
        **dict.fromkeys(["is_shared", "repeated", "was_sent"], False),
        **columns,
    }
    logs = [CallLog(id=new_id("log", at), created_at=at, **columns) for _ in range(count)]
    upsert(logs)
    return [log.id for log in logs]


@contextmanager
def roll_up_job_held_off():
    def take_its_place():
        # Refused while that job is at work. With no heartbeat, this row is never taken for dead.
        with suppress(IntegrityError):
            return Job.unscoped.create(
                id=new_id("job"), kind="logs.roll_up", state=JobState.RUNNING, exclusive=True
            )

    job = wait_for(take_its_place)
    try:
        yield
    finally:
        job.delete()
