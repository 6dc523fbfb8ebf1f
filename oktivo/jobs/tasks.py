"""The jobs that keep the job table itself in order."""

from datetime import timedelta

from oktivo.jobs.models import Job
from oktivo.jobs.registry import job
from oktivo.jobs.schedule import purge_jobs


@job("jobs.purge", every=timedelta(hours=1))
def purge_old_jobs(_: Job) -> int:
    return purge_jobs()
