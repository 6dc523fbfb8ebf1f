from datetime import timedelta

from agents_app.runners import purge_runners
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job


@job("runners.purge", every=timedelta(hours=1))
def purge_orphaned_runners(_: Job) -> int:
    return purge_runners()
