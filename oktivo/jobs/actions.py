"""Enqueues jobs. A job runs once the caller's transaction commits, even if the broker is down."""

from datetime import datetime

from django.db import IntegrityError, transaction
from django.utils import timezone

from oktivo.core.errors import Conflict
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import Json
from oktivo.jobs.app import announce
from oktivo.jobs.execution import this_attempt
from oktivo.jobs.models import UNFINISHED, Job, JobState


def enqueue(
    kind: str,
    payload: Json,
    *,
    owner: str = "",
    exclusive: bool = False,
    period: datetime | None = None,
) -> Job:
    """With `exclusive`, raises `Conflict` while another of the kind is queued or running."""
    busy = Conflict("A job of this kind is already in progress")
    if exclusive and Job.unscoped.filter(kind=kind, state__in=UNFINISHED).exists():
        raise busy
    job = Job(new_id("job"), kind, owner, payload=payload, exclusive=exclusive, period=period)
    try:
        with transaction.atomic():
            job.save(force_insert=True)
    except IntegrityError:
        raise busy from None
    transaction.on_commit(lambda: announce(job.id), robust=True)
    return job


def report_progress(job: Job, data: Json) -> None:
    job.progress = data
    this_attempt(job).update(progress=data)


def withdraw_job(job: Job) -> bool:
    """Cancels a queued job that nobody waits for any more. False if it has started."""
    withdrawn = Job.unscoped.filter(id=job.id, state=JobState.QUEUED).update(
        state=JobState.FAILED,
        error="No worker started the job in time.",
        finished_at=timezone.now(),
    )
    return bool(withdrawn)
