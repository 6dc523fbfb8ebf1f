"""Runs a job in one process only, however many messages name it, and records how it ended."""

import logging

from django.db.models import F, QuerySet
from django.utils import timezone

from oktivo.core.errors import Refusal
from oktivo.core.jsonvalue import dump_json
from oktivo.jobs.models import Job, State
from oktivo.jobs.registry import known_kinds
from oktivo.storage import with_connection

logger = logging.getLogger(__name__)

_running_here: set[tuple[str, int]] = set()


def run_job(job_id: str) -> None:
    # Each step gives its connection back: PostgreSQL's pool is smaller than the worker's.
    job = with_connection(_claim, job_id)
    if job is None:
        return
    _running_here.add((job.id, job.attempts))
    try:
        with_connection(this_attempt(job).update, **_work_on(job), finished_at=timezone.now())
    finally:
        _running_here.discard((job.id, job.attempts))


def this_attempt(job: Job) -> QuerySet[Job]:
    """The job's row, unless this attempt has been given up for dead in the meantime."""
    return Job.unscoped.filter(id=job.id, state=State.RUNNING, attempts=job.attempts)


def count_running_here() -> int:
    return len(_running_here)


def beat() -> None:
    """Shows that the jobs in this process are alive."""
    if job_ids := [job_id for job_id, _ in _running_here.copy()]:
        Job.unscoped.filter(id__in=job_ids, state=State.RUNNING).update(heartbeat_at=timezone.now())


def _claim(job_id: str) -> Job | None:
    now = timezone.now()
    row = Job.unscoped.filter(id=job_id, kind__in=list(known_kinds()))
    claimed = row.filter(state=State.QUEUED).update(
        state=State.RUNNING, attempts=F("attempts") + 1, started_at=now, heartbeat_at=now
    )
    return row.get() if claimed else None


def _work_on(job: Job) -> dict[str, object]:
    try:
        result = with_connection(known_kinds()[job.kind].work, job)
        dump_json(result)  # A result that can't be stored is the job's failure, not ours.
    except Refusal as refusal:
        return {"state": State.FAILED, "error": refusal.message.replace("\0", "")}
    except Exception:
        logger.exception("Job %s failed", job)
        return {"state": State.FAILED, "error": "The job failed. The server's log has the cause."}
    return {"state": State.SUCCEEDED, "result": result}
