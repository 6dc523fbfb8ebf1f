"""Several servers behind PgBouncer in transaction mode, with fewer sessions than clients."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.support.ports import free_port
from tests.support.servers import wait_for
from tests.support.sites import Postgres, Site, add_tools, try_call, verify
from tests.support.tenants import Api

CONFIG = """
[databases]
live = host=127.0.0.1 port={postgres_port} user=oktivo
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
; Each transaction gets another session than the last.
server_round_robin = 1
"""
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"


@contextmanager
def running_pgbouncer(direct_url, folder):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer isn't installed")
    port, config = free_port(), folder / "pgbouncer.ini"
    config.write_text(CONFIG.format(postgres_port=urlsplit(direct_url).port, port=port))
    url = f"postgres://oktivo@127.0.0.1:{port}/live"

    def is_listening():
        assert pooler.poll() is None, "PgBouncer didn't start"
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True
        return False

    # It refuses to run as root.
    user = ["--user=postgres"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "--quiet", *user, config]) as pooler:
        try:
            wait_for(is_listening)
            yield url
        finally:
            pooler.kill()


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooled")
    with (
        Postgres() as postgres,
        running_pgbouncer(direct_url := postgres.create("live"), folder) as url,
        Site(folder, OKTIVO_DATABASE_URL=url) as site,
    ):
        # As many as there are sessions, all at once, on an empty database.
        servers = [site.serve(), site.serve()]
        site.set_up()
        apis = [Api(serving, site.key) for serving in servers]
        yield SimpleNamespace(site=site, apis=apis, url=url, direct_url=direct_url)


def test_calls_and_jobs_run_and_each_write_is_sent_once(pooled, endpoint):
    agent = add_tools(pooled.apis[0], endpoint)

    def book(number):
        return pooled.apis[number % 2].invoke(agent, callId=f"call-{number // 4}")["outcome"]

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(book, range(40))) == {"succeeded"}
    assert len(endpoint.requests) == 10
    assert verify(pooled.apis[0], endpoint)
    assert "resealed" in pooled.site.succeed("rotate-keys")


def test_no_lock_or_setting_is_left_in_a_session(pooled):
    left = """
        SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'
        UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    """
    with psycopg.connect(pooled.url, autocommit=True, prepare_threshold=None) as database:
        assert [database.execute(left).fetchall() for _ in range(6)] == [[]] * 6


def test_a_read_that_is_given_up_stops_waiting_in_the_database(pooled, endpoint):
    api = pooled.apis[0]
    agent = add_tools(api, endpoint)
    assert api.invoke(agent)["success"]
    with psycopg.connect(pooled.direct_url) as database:
        database.execute("LOCK accounts_organization")
        assert try_call(api, agent).status_code == 503
        wait_for(lambda: database.execute(WAITING).fetchone() == (0,))
    assert api.invoke(agent)["success"]


def test_a_backup_is_not_made_through_the_pooler(pooled, site):
    assert "seems to name a pooler" in pooled.site.fail("backup", str(site.folder))
    assert not list(site.folder.glob("*.dump"))
