"""The threads on which pages and the management API run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
from django.db import connection
from django.db.backends.signals import connection_created

from oktivo.web.handler import Handler
from tests.support.endpoint import Answer
from tests.support.openapi_files import document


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
