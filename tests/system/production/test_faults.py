"""The short form of `python -m benchmarks.faults`, on the kind of database that this run uses."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.faults import run_faults
from tests.system.production.sites import Postgres


def test_under_kills_no_write_is_sent_twice_and_every_answered_call_is_logged(tmp_path):
    with ExitStack() as stack:
        url = ""
        if os.environ.get("OKTIVO_DATABASE_URL", "").startswith("postgres"):
            url = stack.enter_context(Postgres()).url("postgres")
        # On a thread, since the browser's driver keeps an event loop running on this one.
        thread = stack.enter_context(ThreadPoolExecutor(1))
        found = thread.submit(asyncio.run, run_faults(tmp_path, url, calls=500, kills=1)).result()
    assert set(found.faults().values()) == {0}, found.faults()
    assert len(found.answers) >= 500
    assert found.broken > 0
    assert {answer["outcome"] for _, answer in found.answers} == {"succeeded", "failed", "unknown"}
