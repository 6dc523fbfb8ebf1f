"""Writes amid wrong clocks, lost commits and erasures. The faults are in this process's runtime."""

import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from django.db import OperationalError, connections

from oktivo.core.errors import Unavailable
from oktivo.jobs.models import Job
from tests.support.servers import wait_for
from tests.support.tenants import data
from tests.support.writes import SLOT
from tools_app.runtime.approvals import decide
from tools_app.runtime.erase import erase_conversations
from tools_app.runtime.invocation import invoke_run, start_run
from tools_app.runtime.process import run_sync
from tools_app.runtime.run import Call


@pytest.fixture
def start(tenant, agent):
    actor = tenant.actor

    async def begin(runtime, call):
        return start_run(runtime, await runtime.catalog.toolbox(actor, agent), call)

    def start(name="book", call_id=""):
        return run_sync(lambda runtime: begin(runtime, Call(name, SLOT, call_id, "c")))

    return start


def finish(run):
    return run_sync(lambda _: invoke_run(run)).to_json()


@contextmanager
def clock_off_by(seconds):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=seconds)

    ids = SimpleNamespace(time_ns=lambda: time.time_ns() + seconds * 10**9)
    with patch("oktivo.core.ids.time", ids), patch("tools_app.runtime.run.datetime", Clock):
        yield


@contextmanager
def lost_commit_reply():
    """The writer's next commit goes through, and then fails."""
    backend, lost = type(connections["default"]), []
    commit = backend._commit

    def commit_unheard(database):
        commit(database)
        if not lost and threading.current_thread().name.startswith("oktivo-writer"):
            lost.append(True)
            raise OperationalError("The connection was closed")

    with patch.object(backend, "_commit", commit_unheard), pytest.raises(Unavailable):
        yield


@pytest.mark.parametrize("seconds", [-20, 20])
def test_a_wrong_clock_does_not_reorder_writes(add, book, start, endpoint, seconds):
    add()
    add(toolName="cancel")
    book(toolName="cancel", arguments={})
    with clock_off_by(seconds):
        finish(start())
    assert "alreadyDone" in book()["result"]
    book(toolName="cancel")
    assert book()["error"] == "possible_repeat"


def test_a_fast_clock_does_not_outrank_a_later_saved_value(add, book, start, endpoint):
    add(toolName="find", method="GET", saveFields={"id": "booking"})
    add(path="/{{saved.id}}")
    with clock_off_by(20):
        finish(start("find"))
    book(toolName="find")
    book()
    assert endpoint.requests[-1].target == "/2"


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_wrong_clock_loses_no_row_after_an_erasure(add, book, start, api, agent, effect):
    add(effect=effect)

    async def erase(runtime):
        await runtime.writer.submit(erase_conversations, (agent, "c"))

    with clock_off_by(20):
        run_sync(erase)
    with clock_off_by(-20):
        slow = finish(start())
    assert [api.log(call)["outcome"] for call in (slow, book({}))] == ["succeeded"] * 2


@pytest.mark.parametrize(("effect", "rows"), [("read", []), ("write", ["succeeded"])])
def test_a_call_that_starts_as_it_is_erased_leaves_no_false_row(
    add, start, api, agent, effect, rows
):
    add(effect=effect)
    run = start()
    time.sleep(0.1)
    data(api.delete(f"/agents/{agent}/conversations/c"))
    assert finish(run)["success"]
    assert [log["outcome"] for log in data(api.get("/dynamic-tool-logs"))] == rows


@pytest.mark.parametrize("call_id", ["c1", "c2"])
def test_a_write_refused_over_a_lost_commit_runs_when_resent(
    add, book, start, api, endpoint, call_id
):
    add(maxCallsPerConversation=1)
    run = start(call_id="c1")
    with lost_commit_reply():
        finish(run)
    again = book(callId=call_id)
    assert (again["result"], again["repeated"]) == ({"booking": 1}, False)
    assert [log["logId"] for log in data(api.get("/dynamic-tool-logs"))] == [again["logId"]]


def test_a_lost_commit_does_not_use_up_the_callers_answer(add, book, start, clock):
    add()
    book()
    clock.advance(31)
    book()
    clock.advance(5)
    run = start()
    with lost_commit_reply():
        finish(run)
    assert book()["result"] == {"booking": 2}


def test_an_approval_refused_over_a_lost_commit_can_be_given_again(add, book, api, tenant, agent):
    add(requiresConfirmation=True)
    held, actor = book(), tenant.actor
    hold_id = held["confirmation"]["id"]
    with lost_commit_reply():
        run_sync(lambda runtime: decide(runtime, actor, agent, hold_id, approve=True))
    wait_for(lambda: api.log(held)["outcome"] == "held")
    approved = api.post(f"/agents/{agent}/confirmations/{hold_id}", json={"decision": "approve"})
    assert approved.json()["result"] == {"booking": 1}


def test_staff_hear_once_of_a_hold_whose_commit_reply_was_lost(add, book, start, tenant):
    add(requiresConfirmation=True)
    run = start(call_id="c1")
    run.call.can_confirm = False
    with lost_commit_reply():
        finish(run)
    assert book(callId="c1")["outcome"] == "held"
    alerts = Job.unscoped.filter(owner=tenant.organization.id, kind="alert.email")
    assert [alert.payload["logId"] for alert in alerts] == [run.log_id]
