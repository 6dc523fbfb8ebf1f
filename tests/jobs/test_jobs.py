"""Jobs in real processes, on an installation of their own that has the kinds in `sample`."""

import base64
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import redis

from oktivo.core.errors import Conflict, NotFound
from oktivo.jobs.actions import enqueue, withdraw_job
from oktivo.jobs.schedule import MAX_ATTEMPTS, purge_jobs
from oktivo.jobs.selectors import get_job, latest_job, wait_for_job
from tests.jobs.sample import process as inside
from tests.support.endpoint import Answer, Endpoint
from tests.support.forks import FORKS, finish, start_command
from tests.support.install import migrated_database
from tests.support.ports import free_port
from tests.support.redis_server import running_redis
from tests.support.servers import wait_for

SETTINGS = "tests.jobs.sample.settings"
LONG_AGO = datetime.now(UTC) - timedelta(days=8)


def environment(folder, redis_url=""):
    return {name: value for name, value in os.environ.items() if "OKTIVO_" not in name} | {
        "DJANGO_SETTINGS_MODULE": SETTINGS,
        "OKTIVO_DATA_DIR": str(folder),
        "OKTIVO_REDIS_URL": redis_url,
    }


@contextmanager
def new_process(folder, redis_url=""):
    """Yields `run(function, *arguments)`, which calls the function in that process."""
    with ProcessPoolExecutor(1, FORKS, inside.set_up, [environment(folder, redis_url)]) as pool:

        def run(function, *args, **kwargs):
            return pool.submit(function, *args, **kwargs).result()

        pid = run(os.getpid)
        try:
            yield run
        finally:
            os.kill(pid, signal.SIGKILL)


def start(folder, *arguments, redis_url=""):
    output = folder / "output"
    return start_command(arguments, environment(folder, redis_url), output, output)


@pytest.fixture(scope="module")
def empty_installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    assert finish(start(folder, "migrate", "jobs", "--skip-checks")) == 0
    return folder


@pytest.fixture
def folder(empty_installation, tmp_path):
    return shutil.copytree(empty_installation, tmp_path / "data")


@pytest.fixture(scope="module")
def servers(empty_installation, tmp_path_factory):
    """Two processes on one database, each with its embedded worker."""
    folder = shutil.copytree(empty_installation, tmp_path_factory.mktemp("jobs") / "data")
    with new_process(folder) as first, new_process(folder) as second:
        first(inside.start_worker)
        second(inside.start_worker)
        yield first, second


@pytest.fixture
def run(servers):
    return servers[0]


@pytest.fixture
def stalled():
    """An endpoint that answers nobody until the test says so."""
    with Endpoint() as endpoint:
        endpoint.release = threading.Event()
        endpoint.handler = lambda _: Answer(drop=not endpoint.release.wait(60))
        yield endpoint
        endpoint.release.set()


def test_a_job_keeps_its_progress_and_result_for_its_owner_alone(run):
    payload = {"id": 12345678901234567890123, "note": "a\0b"}
    job = run(wait_for_job, run(enqueue, "echo", payload, owner="org_1"), 30)
    assert (job.state, job.progress, job.result["payload"]) == ("succeeded", {"done": 1}, payload)
    assert run(get_job, job.id, "org_1") == run(latest_job, "echo") == job
    with pytest.raises(NotFound):
        run(get_job, job.id, "org_2")


@pytest.mark.parametrize(
    ("how", "error"),
    [
        ("refuse", "The tool has no URL"),
        ("crash", "The job failed. The server's log has the cause."),
        ("return what isn't JSON", "The job failed. The server's log has the cause."),
    ],
)
def test_a_failed_job_holds_only_a_message_that_is_safe_to_show(run, how, error):
    job = run(wait_for_job, run(enqueue, "fail", how), 30)
    assert (job.state, job.error) == ("failed", error)


def test_slow_jobs_hold_up_no_other_and_run_once_each(run, stalled):
    slow = [run(enqueue, "fetch", stalled.url) for _ in range(20)]
    wait_for(lambda: len(stalled.requests) == 20)
    assert run(wait_for_job, run(enqueue, "echo", None), 30).state == "succeeded"
    assert run(wait_for_job, slow[0], 0.05).state == "running"
    stalled.release.set()
    assert [run(wait_for_job, job, 30).result for job in slow] == [200] * 20
    assert len(stalled.requests) == 20


def test_one_exclusive_job_of_a_kind_runs_at_a_time(servers, run, stalled):
    with ThreadPoolExecutor() as threads:
        asks = [threads.submit(s, enqueue, "fetch", stalled.url, exclusive=True) for s in servers]
    accepted, refused = sorted(asks, key=lambda ask: ask.exception() is not None)
    assert isinstance(refused.exception(), Conflict)
    stalled.release.set()
    run(wait_for_job, accepted.result(), 30)
    again = run(enqueue, "fetch", stalled.url, exclusive=True)
    assert run(wait_for_job, again, 30).result == 200


def test_a_periodic_job_runs_at_start_up_and_once_for_all_processes(run):
    wait_for(lambda: run(inside.find_jobs, kind="yearly", state="succeeded"))
    assert [job.attempts for job in run(inside.find_jobs, kind="yearly")] == [1]


def test_a_job_of_an_unknown_kind_waits_until_it_is_withdrawn(run):
    job = run(enqueue, "from_a_later_release", None)
    assert run(wait_for_job, job, 0.3).state == "queued"
    assert run(withdraw_job, job)
    assert run(get_job, job.id, "").state == "failed"


def test_a_running_job_shows_that_it_lives_and_cannot_be_withdrawn(run, stalled):
    job = run(enqueue, "fetch", stalled.url)
    wait_for(lambda: stalled.requests)
    assert not run(withdraw_job, job)
    wait_for(lambda: (now := run(get_job, job.id, "")).heartbeat_at > now.started_at)
    stalled.release.set()
    assert run(wait_for_job, job, 30).result == 200


def test_old_jobs_are_purged_but_for_the_latest_of_a_kind(run):
    old, recent, latest = jobs = [run(enqueue, "retired", None) for _ in range(3)]
    for job in jobs:
        run(withdraw_job, job)
    for job in (old, latest):
        run(inside.change_job, job, finished_at=LONG_AGO)
    run(purge_jobs)
    assert run(inside.find_jobs, kind="retired") == [recent, latest]


def test_after_a_crash_only_jobs_that_may_run_twice_do(folder, stalled):
    with new_process(folder) as run:
        run(inside.start_worker)
        safe = run(enqueue, "fetch", f"{stalled.url}/safe")
        once = run(enqueue, "fetch_once", f"{stalled.url}/once")
        deadly = run(enqueue, "fetch", f"{stalled.url}/deadly")
        wait_for(lambda: len(stalled.requests) == 3)
    stalled.release.set()
    with new_process(folder) as run:
        run(inside.change_job, deadly, attempts=MAX_ATTEMPTS)
        for job in (safe, once, deadly):
            run(inside.change_job, job, heartbeat_at=LONG_AGO)
        before = run(inside.describe_process)
        run(inside.start_worker)
        states = [run(wait_for_job, job, 30).state for job in (safe, once, deadly)]
        assert run(inside.describe_process) == before | {"threads": {"jobs", "schedule"}}
        run(inside.stop_worker)
        assert run(inside.describe_process) == before
    assert states == ["succeeded", "failed", "failed"]
    assert sorted(r.target for r in stalled.requests) == ["/deadly", "/once", "/safe", "/safe"]


def test_with_redis_the_worker_command_runs_jobs_even_those_from_an_outage(folder, tmp_path):
    shutil.copy(migrated_database(), folder)
    port = free_port()
    url = f"redis://127.0.0.1:{port}/0"
    with new_process(folder, url) as run, ExitStack() as stack:
        run(inside.start_worker)
        assert run(inside.describe_process)["threads"] == set()
        during_outage = run(enqueue, "echo", "a private payload")

        stack.enter_context(running_redis(port, tmp_path))
        broker = stack.enter_context(redis.Redis.from_url(url))
        wait_for(lambda: run(enqueue, "echo", "a private payload") and broker.llen("oktivo"))
        message = json.loads(broker.lindex("oktivo", 0))
        assert "private" not in f"{message} {base64.b64decode(message['body'])}"

        worker = start(folder, "worker", "--settings", SETTINGS, redis_url=url)
        stack.callback(worker.kill)
        assert run(wait_for_job, during_outage, 30).result["pid"] == worker.pid
        assert run(wait_for_job, run(enqueue, "echo", None), 30).result["pid"] == worker.pid
        wait_for(lambda: run(inside.find_jobs, kind="yearly", state="succeeded"))
        worker.terminate()
        assert finish(worker) == 0


def test_the_worker_command_without_redis_names_the_setting(folder):
    assert finish(start(folder, "worker")) == 1
    assert "Set OKTIVO_REDIS_URL" in (folder / "output").read_text()
