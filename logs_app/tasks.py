from datetime import timedelta

from logs_app.alerts import raise_sign_in_alert
from logs_app.entries import purge_logs
from logs_app.erasure import FINISH_ERASURE, finish_erasure
from logs_app.incidents import close_idle_incidents
from logs_app.rollups import roll_up
from oktivo.connections.token_store import REVOKED_JOB
from oktivo.core.errors import Unavailable
from oktivo.db.pacing import empty_write_ahead_log
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job


@job("logs.purge", every=timedelta(minutes=15))
def purge_old_logs(_: Job) -> int:
    purged = purge_logs()
    close_idle_incidents()
    if purged:
        finish_erasure()
    return purged


@job("logs.roll_up", every=timedelta(minutes=1))
def roll_up_logs(run: Job) -> int:
    """Older hours change less, so they are checked less often. A write can be settled for a day."""
    minute = run.created_at.minute
    return roll_up(None if minute == 0 else 25 if minute % 10 == 0 else 1)


@job(REVOKED_JOB)
def alert_revoked(revoked: Job) -> None:
    raise_sign_in_alert(revoked.payload)


@job(FINISH_ERASURE, retry_for=timedelta(days=1))
def retry_erasure(_: Job) -> None:
    if not empty_write_ahead_log():
        raise Unavailable("The write-ahead log is in use")
