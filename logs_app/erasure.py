"""Removes erased text from the database's files, once the erasure is committed."""

from oktivo.db.pacing import empty_write_ahead_log
from oktivo.jobs.actions import enqueue

FINISH_ERASURE = "erasure.finish"


def finish_erasure() -> None:
    """Runs at once or, if a long read such as a backup blocks it, in a job."""
    if not empty_write_ahead_log():
        enqueue(FINISH_ERASURE, None)
