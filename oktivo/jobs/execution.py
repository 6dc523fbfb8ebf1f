"""Runs a job in one process only, however many messages name it, and records how it ended."""

import logging
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from oktivo.core.errors import Refusal, Unavailable
from oktivo.core.jsonvalue import dump_json
from oktivo.db.threads import with_connection
from oktivo.jobs.models import Job, JobState
from oktivo.jobs.registry import known_kinds

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE = timedelta(seconds=1)
_LONGEST_PAUSE = timedelta(minutes=5)

_running_here: set[tuple[str, int]] = set()


def run_job(job_id: str) -> None:
    # Each step gives its connection back: PostgreSQL's pool is smaller than the worker's.
    job = with_connection(_claim, job_id)
    if job is None:
        return
    _running_here.add((job.id, job.attempts))
    try:
        with_connection(this_attempt(job).update, **_work_on(job))
    finally:
        _running_here.discard((job.id, job.attempts))


def this_attempt(job: Job) -> QuerySet[Job]:
    """The job's row, unless this attempt has been given up for dead in the meantime."""
    return Job.unscoped.filter(id=job.id, state=JobState.RUNNING, attempts=job.attempts)


def is_due(now: datetime) -> Q:
    return Q(retry_at=None) | Q(retry_at__lte=now)


def count_running_here() -> int:
    return len(_running_here)


def send_heartbeat() -> None:
    """Records a heartbeat for the jobs that are running in this process."""
    if job_ids := [job_id for job_id, _ in _running_here.copy()]:
        Job.unscoped.filter(id__in=job_ids, state=JobState.RUNNING).update(
            heartbeat_at=timezone.now()
        )


def _claim(job_id: str) -> Job | None:
    now = timezone.now()
    row = Job.unscoped.filter(id=job_id, kind__in=list(known_kinds()))
    claimed = row.filter(is_due(now), state=JobState.QUEUED).update(
        state=JobState.RUNNING, attempts=F("attempts") + 1, started_at=now, heartbeat_at=now
    )
    return row.get() if claimed else None


def _work_on(job: Job) -> dict[str, object]:
    """Runs the job, and returns the columns that say how this attempt ended."""
    kind = known_kinds()[job.kind]
    try:
        result = with_connection(kind.work, job)
        dump_json(result)  # A result that can't be stored is the job's failure, not ours.
    except Refusal as refusal:
        error, now = refusal.message.replace("\0", ""), timezone.now()
        age = abs(now - job.created_at)
        if isinstance(refusal, Unavailable) and age < kind.retry_for:
            pause = min(max(age / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            return {"state": JobState.QUEUED, "error": error, "retry_at": now + pause}
        return _finished(JobState.FAILED, error)
    except Exception:
        logger.exception("Job %s failed", job)
        return _finished(JobState.FAILED, "The job failed. The server's log has the cause.")
    return _finished(JobState.SUCCEEDED) | {"result": result}


def _finished(state: JobState, error: str = "") -> dict[str, object]:
    return {"state": state, "error": error, "finished_at": timezone.now()}
