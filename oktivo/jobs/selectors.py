"""Reading jobs. Another owner's job and one that doesn't exist look the same."""

from time import monotonic, sleep

from django.db.models import Count, Min
from django.db.models.functions import Coalesce
from django.utils import timezone

from oktivo.core.errors import NotFound
from oktivo.db.threads import with_connection
from oktivo.jobs.execution import is_due
from oktivo.jobs.models import Job, JobState


def get_job(job_id: str, owner: str) -> Job:
    # PostgreSQL raises on a NUL character, where it should find nothing.
    if "\0" in job_id or not (job := Job.unscoped.filter(id=job_id, owner=owner).first()):
        raise NotFound("Job not found")
    return job


def latest_job(kind: str) -> Job | None:
    return Job.unscoped.filter(kind=kind).order_by("id").last()


def measure_queue() -> tuple[int, float]:
    """How many jobs wait for a worker, and for how many seconds the oldest has."""
    waiting = Job.unscoped.filter(is_due(timezone.now()), state=JobState.QUEUED)
    queue = waiting.aggregate(n=Count("id"), since=Min(Coalesce("retry_at", "created_at")))
    return queue["n"], (timezone.now() - queue["since"]).total_seconds() if queue["n"] else 0


def wait_for_job(job: Job, timeout: float) -> Job:
    """The job once it has finished, or as it stands after `timeout`. Call outside a transaction."""
    deadline, pause = monotonic() + timeout, 0.01
    while True:
        job = with_connection(get_job, job.id, job.owner)
        remaining = deadline - monotonic()
        if job.finished or remaining <= 0:
            return job
        sleep(min(pause, remaining))
        pause = min(pause * 1.3, 0.1)
