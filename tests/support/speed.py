"""Costs that the processes of a test run would pay, and that no test is about."""

import gc
from datetime import timedelta

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from oktivo.config import garbage


def hash_passwords_cheaply():
    PBKDF2PasswordHasher.iterations = 1000


def collect_garbage_rarely():
    gc.freeze()
    garbage.collect_rarely()


def retry_jobs_quickly():
    """For a process that has a database of its own."""
    from oktivo.jobs import execution, schedule

    schedule.TICK = execution._SHORTEST_PAUSE = timedelta(seconds=0.05)
