"""Several servers and a worker, on a PostgreSQL and a Redis that are theirs to lose."""

import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest
from cryptography.fernet import Fernet

from tests.support.endpoint import Answer
from tests.support.ports import free_port
from tests.support.redis_server import running_redis
from tests.support.servers import wait_for
from tests.support.sites import (
    TOKEN,
    Postgres,
    Site,
    add_tools,
    health,
    metric,
    try_call,
    verify,
)
from tests.support.tenants import Api

KEY, NEW_KEY = Fernet.generate_key().decode(), Fernet.generate_key().decode()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    with Postgres() as postgres, ExitStack() as redis, Site(folder) as site:

        def start_redis():
            return redis.enter_context(running_redis(port, folder))

        site.env |= {
            "OKTIVO_DATABASE_URL": postgres.create("live"),
            "OKTIVO_DATABASE_POOL_SIZE": "2",
            "OKTIVO_REDIS_URL": start_redis(),
            "OKTIVO_SECRET_KEY": "a secret key that every process has",
            "OKTIVO_ENCRYPTION_KEYS": KEY,
        }
        # All at once, on an empty database.
        servers = [site.serve(), site.serve("--workers=2")]
        site.start("worker")
        site.set_up()
        yield SimpleNamespace(
            site=site,
            servers=servers,
            apis=[Api(serving, site.key) for serving in servers],
            postgres=postgres,
            stop_redis=redis.close,
            start_redis=start_redis,
        )


@pytest.fixture
def api(cluster):
    return cluster.apis[0]


@pytest.fixture
def agent(api, endpoint):
    return add_tools(api, endpoint)


def test_a_write_is_sent_once_across_processes(cluster, agent, endpoint):
    endpoint.reply(delay=0.2)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda api: api.invoke(agent, callId="one"), cluster.apis * 4))
    assert [result["outcome"] for result in results] == ["succeeded"] * 8
    assert len(endpoint.requests) == 1


def test_every_worker_reports_the_calls_of_all(cluster, agent):
    api = cluster.apis[1]
    before = metric(api, "oktivo_calls_total")
    call = {"json": {"toolName": "look"}, "headers": {"Connection": "close"}}
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: api.post(f"/agents/{agent}/invoke", **call), range(40)))
    assert {metric(api, "oktivo_calls_total") for _ in range(8)} == {before + 40}


def test_calls_go_on_while_other_requests_hold_the_whole_pool(cluster, api, agent):
    url = cluster.postgres.url("live")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as threads, psycopg.connect(url) as database:
        database.execute("SELECT FROM accounts_organization FOR NO KEY UPDATE")
        edits = [threads.submit(api.add_agent) for _ in range(3)]
        wait_for(lambda: database.execute(waiting).fetchone()[0] >= 2)
        assert api.invoke(agent)["success"]
        assert not any(edit.done() for edit in edits)
    assert all(edit.result() for edit in edits)


def test_a_locked_table_refuses_writes_unsent_until_it_is_free(cluster, api, agent, endpoint):
    with psycopg.connect(cluster.postgres.url("live")) as database:
        database.execute("LOCK tools_app_claim")
        assert try_call(api, agent, callId="one").status_code == 503
    assert "statement timeout" in cluster.servers[0].output
    assert endpoint.requests == []
    assert api.invoke(agent, callId="one")["success"]


def test_calls_go_on_without_redis_and_jobs_resume_with_it(cluster, api, agent, endpoint):
    assert verify(api, endpoint)
    cluster.stop_redis()
    try:
        # A failure queues an alert, from the thread that commits every call.
        endpoint.reply(status=501)
        assert api.invoke(agent)["outcome"] == "failed"
        endpoint.reply()
        assert api.invoke(agent)["success"]
        assert health(api) == 200
        wait_for(lambda: "The broker can't be reached" in cluster.servers[0].output)
    finally:
        cluster.start_redis()
    assert verify(api, endpoint)


def test_everything_recovers_by_itself_after_postgres_restarts(cluster, api, agent, endpoint):
    def stop_postgres(_):
        cluster.postgres.stop()
        return Answer()

    endpoint.handler = stop_postgres
    in_hand = api.invoke(agent, callId="one")
    endpoint.reply()
    try:
        assert in_hand["success"]
        assert [health(each) for each in cluster.apis] == [503, 503]
        assert metric(api, "oktivo_database_up") == 0
        assert try_call(api, agent).status_code == 503
        # Here it is the session that can't be read, before any view is reached.
        page = api.get(api.base_url.join("/tools"), headers={"Cookie": f"sessionid={'a' * 32}"})
        assert (page.status_code, "use its database" in page.text) == (503, True)
    finally:
        cluster.postgres.start()
    assert len(endpoint.requests) == 1
    for each in cluster.apis:
        assert health(each) == 200
        assert each.invoke(agent)["success"]
        assert each.get("/agents").status_code == 200
    wait_for(lambda: api.log(in_hand)["outcome"] == "succeeded")
    assert verify(api, endpoint)
    assert not any("database-password" in serving.output for serving in cluster.servers)


def test_a_database_that_hangs_gives_errors_and_not_silence(cluster, api, agent, endpoint):
    is_frozen = threading.Event()
    with ExitStack() as outage, ThreadPoolExecutor() as threads:

        def freeze(_):
            outage.enter_context(cluster.postgres.frozen())
            is_frozen.set()
            return Answer()

        endpoint.handler = freeze
        in_hand = threads.submit(api.invoke, agent)
        assert is_frozen.wait(30)
        listing = threads.submit(api.get, "/agents")
        assert try_call(api, agent).status_code == 503
        assert listing.result().status_code == 503
        assert in_hand.result()["success"]
    endpoint.reply()
    assert len(endpoint.requests) == 1
    wait_for(lambda: api.log(in_hand.result())["outcome"] == "succeeded")
    assert api.invoke(agent)["success"]


def test_a_restored_backup_makes_calls_and_its_keys_can_be_rotated(cluster, agent, endpoint, site):
    dump = site.folder / "oktivo.dump"
    assert "OKTIVO_ENCRYPTION_KEYS" in cluster.site.succeed("backup", str(dump))
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600
    url = cluster.postgres.create("restored")
    subprocess.run(
        ["pg_restore", "--no-owner", "--single-transaction", "-d", url, dump], check=True
    )

    site.key = cluster.site.key
    site.env |= {"OKTIVO_DATABASE_URL": url, "OKTIVO_ENCRYPTION_KEYS": f"{NEW_KEY}, {KEY}"}
    rotated = site.run("rotate-keys")
    assert "resealed" in rotated.stdout

    site.env["OKTIVO_ENCRYPTION_KEYS"] = NEW_KEY
    assert site.open()[1].invoke(agent)["success"]
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"

    site.env |= {
        "OKTIVO_ENCRYPTION_KEYS": KEY,
        "OKTIVO_REDIS_URL": cluster.site.env["OKTIVO_REDIS_URL"],
    }
    assert "can't open the stored secrets" in site.fail("worker")
