"""The scheduler beside every worker. It keeps jobs from being late, lost or run twice a period.

Each step rests on a constraint or a conditional update, so any number of processes may take it.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from django.db import connection
from django.db.models import Max, QuerySet
from django.utils import timezone

from oktivo.core.errors import Conflict
from oktivo.db.pacing import purge
from oktivo.db.threads import with_connection
from oktivo.jobs.actions import enqueue
from oktivo.jobs.app import THREADS, announce
from oktivo.jobs.execution import count_running_here, is_due, send_heartbeat, this_attempt
from oktivo.jobs.models import Job, JobState
from oktivo.jobs.registry import known_kinds

logger = logging.getLogger(__name__)

TICK = timedelta(seconds=2)
# Well past the 5 s that a heartbeat may wait for SQLite's write lock.
HEARTBEAT_TIMEOUT = timedelta(seconds=30)
# A job that keeps killing its process must not do so for ever.
MAX_ATTEMPTS = 3
RETENTION = timedelta(days=7)
BATCH = 200
_EPOCH = datetime.fromtimestamp(0, UTC)


@contextmanager
def running_schedule() -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_tick_until, args=[stop], name="schedule", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def purge_jobs() -> int:
    """Deletes old jobs. The latest of each kind stays, to show that its period has had its run."""
    latest = Job.unscoped.values("kind").annotate(latest=Max("id")).values_list("latest", flat=True)
    old = Job.unscoped.filter(finished_at__lt=timezone.now() - RETENTION)
    return purge(old.exclude(id__in=list(latest)))


def _tick_until(stop: threading.Event) -> None:
    while True:
        try:
            with_connection(_tick)
        except Exception:
            logger.exception("The job schedule failed, and will try again")
        if stop.wait(TICK.total_seconds()):
            connection.close()
            return


def _tick() -> None:
    send_heartbeat()
    now = timezone.now()
    _recover_dead(now)
    _announce_waiting(now)
    _start_periods(now)


def _known_jobs(state: JobState) -> QuerySet[Job]:
    # During an upgrade, another process may know kinds that this one doesn't.
    return Job.unscoped.filter(state=state, kind__in=list(known_kinds()))


def _recover_dead(now: datetime) -> None:
    silent_since = now - HEARTBEAT_TIMEOUT
    for job in _known_jobs(JobState.RUNNING).filter(heartbeat_at__lt=silent_since)[:BATCH]:
        still_silent = this_attempt(job).filter(heartbeat_at__lt=silent_since)
        kind = known_kinds()[job.kind]
        if kind.rerun and (job.attempts < MAX_ATTEMPTS or now < job.created_at + kind.retry_for):
            still_silent.update(state=JobState.QUEUED)
        else:
            error = "The server stopped while the job was running. Some of it may have been done."
            still_silent.update(state=JobState.FAILED, error=error, finished_at=now)


def _announce_waiting(now: datetime) -> None:
    # A busy worker still has messages queued, and more would only pile up.
    if count_running_here() >= THREADS:
        return
    waiting = _known_jobs(JobState.QUEUED).filter(is_due(now), created_at__lt=now - TICK / 4)
    for job_id in waiting.order_by("id").values_list("id", flat=True)[:BATCH]:
        announce(job_id)


def _start_periods(now: datetime) -> None:
    periods = {
        name: now - (now - _EPOCH) % kind.every
        for name, kind in list(known_kinds().items())
        if kind.every
    }
    jobs = Job.unscoped.filter(kind__in=list(periods), period__in=set(periods.values()))
    started = set(jobs.values_list("kind", "period"))
    for name, period in periods.items():
        if (name, period) not in started:
            # Either another process was quicker, or the last period's job is still at work.
            with suppress(Conflict):
                enqueue(name, None, exclusive=True, period=period)
