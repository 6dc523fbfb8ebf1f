"""The threads on which pages and the management API run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from django.db import connection, connections
from django.db.backends.signals import connection_created
from django.utils import timezone

from oktivo.accounts.models import ApiKey
from oktivo.web import handler
from oktivo.web.api import agents
from oktivo.web.handler import Handler
from tests.support.endpoint import Answer
from tests.support.openapi_files import document
from tests.support.servers import wait_for


def test_requests_share_a_thread_and_on_sqlite_its_connection(api):
    opened_by = []

    def note(**_):
        if threading.current_thread().name.startswith("oktivo-request"):
            opened_by.append(threading.current_thread())

    async def ask():
        transport = httpx.ASGITransport(Handler())
        async with httpx.AsyncClient(transport=transport, headers=api.headers) as client:
            for _ in range(3):
                assert (await client.get("http://localhost/api/v1/agents")).status_code == 200

    connection_created.connect(note)
    asyncio.run(ask())
    connection_created.disconnect(note)
    assert len(set(opened_by)) == 1
    # On PostgreSQL it goes back to the pool each time.
    assert len(opened_by) == (1 if connection.vendor == "sqlite" else 3)


def test_slow_requests_dont_wait_for_each_other(api, endpoint):
    everyone = threading.Barrier(6)

    def answer_together(_):
        everyone.wait(20)
        return Answer(document("/v1"))

    def read(_):
        return api.post("/shared-tools/import/openapi", json={"url": endpoint.url}).status_code

    endpoint.handler = answer_together
    with ThreadPoolExecutor(everyone.parties) as threads:
        assert set(threads.map(read, range(everyone.parties))) == {200}


async def list_agents(site, api):
    transport = httpx.ASGITransport(site)
    async with httpx.AsyncClient(transport=transport, headers=api.headers) as client:
        return (await client.get("http://localhost/api/v1/agents")).status_code


def test_a_crash_in_the_middle_of_a_read_doesnt_hide_a_revocation(tenant, api, monkeypatch):
    site, unfinished = Handler(), []
    keys = ApiKey.unscoped.filter(organization=tenant.organization)
    tenant.key(), tenant.key()

    def crash(*_):
        # As a traceback would hold that of an `iterator()`.
        unfinished.append(cursor := connection.cursor())
        cursor.execute("SELECT id FROM accounts_apikey")
        raise RuntimeError

    monkeypatch.setattr(agents, "present_agents", crash)
    assert asyncio.run(list_agents(site, api)) == 500
    keys.update(revoked_at=timezone.now())
    assert asyncio.run(list_agents(site, api)) == 401


def test_a_thread_that_isnt_kept_closes_its_connection(api, monkeypatch):
    used = []
    monkeypatch.setattr(handler, "_MOST_IDLE_THREADS", 0)
    monkeypatch.setattr(agents, "present_agents", lambda *_: used.append(connections["default"]))
    assert asyncio.run(list_agents(Handler(), api)) == 200
    wait_for(lambda: used[0].connection is None)


def test_nobody_gets_a_thread_that_still_works_for_a_client_who_hung_up(api, monkeypatch):
    site, started, may_end = Handler(), threading.Event(), threading.Event()

    def linger(*_):
        if not started.is_set():
            started.set()
            assert may_end.wait(20)

    async def hang_up(scope, _, send):
        sent = [{"type": "http.request"}]

        async def receive_until_started():
            if sent:
                return sent.pop()
            await asyncio.to_thread(started.wait, 20)
            return {"type": "http.disconnect"}

        await site(scope, receive_until_started, send)

    async def ask():
        first = asyncio.create_task(list_agents(hang_up, api))
        await asyncio.to_thread(started.wait, 20)
        assert await asyncio.wait_for(list_agents(site, api), 10) == 200
        assert not first.done()
        may_end.set()
        # The client finds that no reply was sent.
        with pytest.raises(AssertionError):
            await first

    monkeypatch.setattr(agents, "present_agents", linger)
    asyncio.run(ask())
