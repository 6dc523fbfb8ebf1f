"""What a test runs inside a process of the sample installation."""

import os
import signal
import threading
from contextlib import ExitStack
from datetime import timedelta

from django.apps import apps

from tests.support import fork_settings
from tests.support.forks import adopt

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_worker = ExitStack()


def set_up(environment):
    adopt(environment)
    # The fork server's own output is the terminal.
    os.dup2(os.open(f"{environment['OKTIVO_DATA_DIR']}/log", _APPEND), 2)
    fork_settings.renew()


def start_worker():
    from oktivo.jobs import app, schedule
    from oktivo.jobs.worker import embedded_worker

    schedule.TICK = timedelta(seconds=0.05)
    app.PAUSE_AFTER_FAILURE_SECONDS = 0.05
    _worker.enter_context(embedded_worker())


def stop_worker():
    _worker.close()


def describe_process():
    import logging

    return {
        "signals": [repr(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": repr((logging.root.level, logging.root.handlers)),
        "threads": {thread.name for thread in threading.enumerate()} & {"jobs", "schedule"},
    }


def find_jobs(**filters):
    return list(apps.get_model("jobs.Job").unscoped.filter(**filters).order_by("id"))


def change_job(job, **values):
    type(job).unscoped.filter(id=job.id).update(**values)
