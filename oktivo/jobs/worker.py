"""The worker and its schedule: inside the server without Redis, or a process of its own with it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery.exceptions import WorkerShutdown
from django.conf import settings

from oktivo.jobs.app import announce, app
from oktivo.jobs.registry import known_kinds
from oktivo.jobs.schedule import running_schedule

GRACE_SECONDS = 5
# Workers learn all they need from the database, and nothing from each other.
_ALONE = {"without_gossip": True, "without_heartbeat": True, "without_mingle": True}


@contextmanager
def embedded_worker() -> Iterator[None]:
    """Runs jobs on threads of this process, unless Redis and `oktivo worker` do that."""
    if settings.REDIS_URL:
        yield
        return
    known_kinds()  # A broken tasks.py should stop the server, not a thread.
    ready = threading.Event()
    # Unlike `app.Worker`, this leaves signals, logging and the process title alone.
    worker = app.WorkController(ready_callback=lambda _: ready.set(), **_ALONE)
    thread = threading.Thread(target=running_schedule()(worker.start), name="jobs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ready.wait(GRACE_SECONDS)
        worker.consumer.call_soon(_shut_down)
        announce("")  # The consumer looks up only when a message comes, or after 2 s.
        thread.join(GRACE_SECONDS)


def run_worker() -> int:
    """Runs jobs from Redis until a signal says stop. Returns the exit code."""
    known_kinds()
    worker = app.Worker(quiet=True, **_ALONE)
    with running_schedule():
        worker.start()
    return int(worker.exitcode or 0)


def _shut_down() -> None:
    raise WorkerShutdown(0)
