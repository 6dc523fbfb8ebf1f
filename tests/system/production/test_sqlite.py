"""One installation with every default, through what can befall it."""

import json
import os
import re
import resource
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from cryptography.fernet import Fernet
from django.conf import settings

from tests.support.endpoint import Answer
from tests.support.forks import fork_workers
from tests.support.servers import wait_for
from tests.support.sites import TOKEN, Site, add_tools, metric, try_call, verify
from tests.support.stored_text import expand


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.set_up()
        serving, api = site.open()
        yield SimpleNamespace(site=site, serving=serving, api=api)


@pytest.fixture
def api(running):
    return running.api


@pytest.fixture
def agent(api, endpoint):
    return add_tools(api, endpoint)


def connect(site):
    return closing(sqlite3.connect(site.data / "oktivo.sqlite3", isolation_level=None))


def stored_tokens(site):
    """Every encrypted value, whichever column it is in."""
    with connect(site) as database:
        return re.findall(r"gAAAAA[\w=-]{80,}", "\n".join(database.iterdump()))


def is_logged(api, result):
    log = api.get(f"/dynamic-tool-logs/{result['logId']}")
    return log.is_success and log.json()["data"]["outcome"] == result["outcome"]


def sign_in(serving):
    """With a wrong password, which the page has to write down."""
    with httpx.Client(base_url=serving.url, timeout=60) as browser:
        token = browser.get("/login").cookies["csrftoken"]
        form = {"email": "a@example.com", "password": "wrong", "csrfmiddlewaretoken": token}
        return browser.post("/login", data=form)


def give_up_on_a_lock_sooner():
    settings.DATABASES["default"]["OPTIONS"]["timeout"] = 1


def test_a_locked_database_refuses_writes_unsent_until_it_is_free(running, agent, endpoint):
    serving, api = running.site.open(prepare=give_up_on_a_lock_sooner)
    assert api.invoke(agent, toolName="look")["success"]
    with connect(running.site) as database, ThreadPoolExecutor() as threads:
        database.execute("BEGIN IMMEDIATE")
        edit = threads.submit(api.post, "/agents", json={"name": "Never saved"})
        page = threads.submit(sign_in, serving)
        refused = try_call(api, agent, callId="one")
        assert [r.status_code for r in (refused, edit.result(), page.result())] == [503] * 3
    assert "use its database just now" in page.result().text
    assert "nothing was sent" in refused.json()["message"]
    assert "database is locked" in serving.output
    assert [request.method for request in endpoint.requests] == ["GET"]
    assert is_logged(api, api.invoke(agent, callId="one"))
    assert [request.method for request in endpoint.requests] == ["GET", "POST"]
    serving.stop()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Limits another process's files")
def test_a_full_disk_refuses_writes_unsent_and_is_recovered_from(running, api, agent, endpoint):
    def limit_files(size):
        limits = (size, resource.RLIM_INFINITY)
        resource.prlimit(running.serving.process.pid, resource.RLIMIT_FSIZE, limits)

    def fill_the_disk(_):
        # Room for the server's output, but not at the end of the write-ahead log.
        limit_files(len(running.serving.output) + 20_000)
        return Answer()

    endpoint.handler = fill_the_disk
    try:
        in_hand = api.invoke(agent, callId="one")
        read = api.invoke(agent, toolName="look")
        refused = try_call(api, agent, callId="two")
        assert not is_logged(api, read)
    finally:
        endpoint.reply()
        limit_files(resource.RLIM_INFINITY)
    assert (in_hand["outcome"], read["outcome"]) == ("succeeded", "succeeded")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert "nothing was sent" in refused.json()["message"]
    assert len(endpoint.requests) == 2
    assert metric(api, "oktivo_database_errors_total") >= 3

    wait_for(lambda: is_logged(api, in_hand) and is_logged(api, read))
    assert api.invoke(agent, callId="one")["repeated"]
    assert api.invoke(agent, callId="two")["success"]
    assert len(endpoint.requests) == 3
    assert metric(api, "oktivo_lost_records_total") == 0
    levels = [json.loads(line)["level"] for line in running.serving.output.splitlines()[1:]]
    assert levels
    assert all(levels)


def test_a_restored_backup_makes_calls_but_only_with_its_keys(running, api, agent, endpoint, site):
    booked = api.invoke(agent, callId="before")
    said = running.site.succeed("backup", str(site.folder))
    [backup] = site.folder.glob("oktivo-*.sqlite3")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "The keys are not in it" in said
    assert str(running.site.data / "encryption.keys") in said
    assert TOKEN.encode() not in expand(backup.read_bytes())

    site.data.mkdir()
    shutil.copy(backup, site.data / "oktivo.sqlite3")
    assert "encryption keys are missing" in site.fail("serve", "--port=0")
    assert not (site.data / "encryption.keys").exists()

    # With a new secret key, the writes from before are still known.
    shutil.copy(running.site.data / "encryption.keys", site.data)
    site.key = running.site.key
    _, restored = site.open("--workers=2", prepare=fork_workers())
    assert is_logged(restored, booked)
    assert restored.invoke(agent, callId="before")["repeated"]
    assert restored.invoke(agent, callId="after")["success"]
    assert [r.headers["Authorization"] for r in endpoint.requests] == [f"Bearer {TOKEN}"] * 2


def test_sigterm_answers_and_logs_the_calls_in_flight(running, agent, endpoint):
    site = running.site
    serving, api = site.open()
    endpoint.reply(delay=0.7)
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(api.invoke, agent, toolName=n) for n in ("book", "look")]
        wait_for(lambda: len(endpoint.requests) == 2)
        assert serving.stop() == 0
    with connect(site) as database:
        outcomes = dict(database.execute("SELECT id, outcome FROM logs_app_calllog"))
    assert [outcomes[call.result()["logId"]] for call in calls] == ["succeeded"] * 2


def test_rotation_beside_live_calls_leaves_nothing_under_the_old_key(running, api, agent, endpoint):
    site, key_file = running.site, running.site.data / "encryption.keys"
    assert verify(api, endpoint)
    api.invoke(agent, callId="before")
    old = key_file.read_text()
    with connect(site) as database:
        [(jobs,)] = database.execute("SELECT count(*) FROM jobs_job WHERE result LIKE '%gAAAA%'")
        assert jobs == 1
        [(late_id, ciphertext)] = database.execute(
            "SELECT id, sealed_auth FROM connections_connection ORDER BY id LIMIT 1"
        )

    with ThreadPoolExecutor() as threads:
        rotating = threads.submit(site.succeed, "rotate-keys")
        while not rotating.done():
            assert api.invoke(agent)["success"]
            time.sleep(0.02)
    assert "Job.result: 1 resealed" in rotating.result()
    new, kept = key_file.read_text().split()
    assert kept == old
    assert "Try again in 15 min" in site.fail("rotate-keys", "--retire")

    def resume(*arguments):
        """With one value left under the old key, by an interruption or by a call in flight."""
        with connect(site) as database:
            late = "UPDATE connections_connection SET sealed_auth = ? WHERE id = ?"
            database.execute(late, [ciphertext, late_id])
        return int(re.search(r"Re-encrypted (\d+);", site.succeed("rotate-keys", *arguments))[1])

    # The call that was in flight as the key changed may have left one of its own.
    assert resume() in (1, 2)
    assert key_file.read_text().split() == [new, old]
    os.utime(key_file, (0, 0))
    assert resume("--retire") == 1
    assert (key_file.read_text(), (site.data / "retired.keys").read_text()) == (new, old)
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600

    api.add_agent()  # Any edit makes the server read its tools again.
    assert api.invoke(agent, callId="before")["repeated"]
    assert api.invoke(agent)["success"]
    assert endpoint.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    tokens = stored_tokens(site)
    assert len(tokens) > 4
    assert all(Fernet(new).decrypt(token) for token in tokens)
