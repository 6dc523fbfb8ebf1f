"""The step after an erasure has been committed: its text leaves the database's files too."""

from oktivo.db.pacing import empty_write_ahead_log
from oktivo.jobs.actions import enqueue

FINISH_ERASURE = "erasure.finish"


def finish_erasure() -> None:
    """At once or, when a long read such as a backup is in the way, in a job that waits for it."""
    if not empty_write_ahead_log():
        enqueue(FINISH_ERASURE, None)
