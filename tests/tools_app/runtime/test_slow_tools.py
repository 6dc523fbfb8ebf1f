import asyncio
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.endpoint import Endpoint
from tests.support.servers import Server, wait_for
from tests.support.tenants import Api, data
from tests.support.tools import route
from tools_app.actions.calls import dismiss_failure, list_waiting
from tools_app.models import Claim
from tools_app.runtime import Call, Runtime, invoke

READ = {"method": "GET", "bodyType": "none"}


@pytest.fixture
def result_of(api, agent):
    def result_of(pending, wait=25):
        return api.get(f"/agents/{agent}/calls/{pending['logId']}?wait={wait}").json()

    return result_of


def test_a_slow_write_is_pending_and_its_result_comes_later(
    add, book, release, result_of, endpoint, api
):
    add(answerAfterMs=0, timeoutMs=300_000)
    pending = book(callId="a")
    assert (pending["outcome"], pending["result"]["error"]) == ("pending", "STILL_RUNNING")
    assert result_of(pending, 0)["outcome"] == "pending"
    for joined in (book(callId="a"), book(callId="b")):
        assert (joined["outcome"], joined["logId"]) == ("pending", pending["logId"])
    release()
    ended = result_of(pending)
    assert (ended["success"], ended["result"], ended["callId"]) == (True, {"booking": 1}, "a")
    assert "alreadyDone" in book()["result"]
    assert len(endpoint.requests) == 1
    logs = data(api.get("/dynamic-tool-logs"))
    assert [log["outcome"] for log in logs] == ["succeeded"] * 4


def test_a_call_that_ends_in_time_is_answered_as_usual(add, book):
    add(answerAfterMs=30_000, timeoutMs=60_000)
    assert book()["result"] == {"booking": 1}


def test_the_repeat_window_starts_when_the_result_is_heard(add, book, release, endpoint):
    add(answerAfterMs=0, repeatWindowMs=1)
    claim = Claim.unscoped.filter(id=book()["logId"], state="succeeded")
    release()
    wait_for(claim.exists)
    claim.update(ends_at=timezone.now() - timedelta(hours=1))
    assert "alreadyDone" in book()["result"]
    assert len(endpoint.requests) == 1


def test_a_slow_read_is_handed_to_the_next_identical_call_and_then_runs_afresh(
    add, book, release, result_of, endpoint
):
    add(answerAfterMs=0, **READ)
    claim = Claim.unscoped.filter(id=book()["logId"], state="succeeded")
    assert book()["repeated"]
    release()
    wait_for(claim.exists)
    assert book()["result"] == {"booking": 1}
    assert result_of(book())["success"]
    assert len(endpoint.requests) == 2


def test_a_read_whose_process_died_has_failed_and_blocks_nothing(
    add, book, release, result_of, tenant
):
    add(answerAfterMs=0, **READ)
    pending = book()
    Claim.unscoped.filter(id=pending["logId"]).update(ends_at=timezone.now() - timedelta(minutes=1))
    assert result_of(pending, 0)["outcome"] == "failed"
    assert not list_waiting(tenant.actor)
    assert not book()["repeated"]


def test_a_background_write_that_fails_needs_attention(add, book, release, result_of, tenant):
    add(answerAfterMs=0)
    pending = book()
    release(409)
    assert result_of(pending)["outcome"] == "failed"
    assert [claim.id for claim in list_waiting(tenant.actor)] == [pending["logId"]]
    dismiss_failure(tenant.actor, log_id=pending["logId"])
    assert not list_waiting(tenant.actor)


def test_a_model_that_asks_again_hears_of_a_failure_before_it_can_retry(
    add, book, release, result_of, endpoint
):
    add(answerAfterMs=0)
    claim = Claim.unscoped.filter(id=book()["logId"], state="failed")
    release(409)
    wait_for(claim.exists)
    assert (book()["result"]["status"], len(endpoint.requests)) == (409, 1)
    result_of(book())
    result_of(book())
    assert len({request.headers["Idempotency-Key"] for request in endpoint.requests}) == 3


def test_a_slow_read_is_not_joined_by_a_call_that_its_rules_judge_differently(add, book, release):
    rule = {"rule": "owner == {{owner}}", "otherwise": "Not theirs."}
    add(answerAfterMs=0, replyRequires=[rule], **READ)
    assert not any(book(variables={"owner": owner})["repeated"] for owner in "ab")


def test_the_writes_after_a_pending_one_are_not_sent(add, release, api, agent, result_of, endpoint):
    add(answerAfterMs=0)
    name = data(api.get(f"/agents/{agent}/tools"))[0]["toolName"]
    calls = [{"type": "tool_use", "id": s, "name": name, "input": {"slot": s}} for s in "ab"]
    body = {"format": "anthropic", "calls": calls, "conversationId": "c"}
    first, second = data(api.post(f"/agents/{agent}/tool-calls", json=body))
    assert "STILL_RUNNING" in first["content"]
    assert "This was not done" in second["content"]


def test_an_approved_call_may_be_pending_too(add, book, release, result_of, api, agent):
    add(answerAfterMs=0, requiresConfirmation=True)
    route = f"/agents/{agent}/confirmations/{book()['confirmation']['id']}"
    pending = api.post(route, json={"decision": "approve"}).json()
    again = api.post(route, json={"decision": "approve"}, timeout=20).json()
    assert (pending["outcome"], again["outcome"]) == ("pending", "pending")
    release()
    assert result_of(pending)["success"]


def test_an_erased_call_has_no_result_and_leaves_nothing(add, book, release, api, agent, tenant):
    add(answerAfterMs=0)
    log_id = book()["logId"]
    api.delete(f"/agents/{agent}/conversations/c")
    release(409)
    wait_for(Claim.unscoped.filter(id=log_id, state="failed").exists)
    assert api.get(f"/agents/{agent}/calls/{log_id}").status_code == 404
    assert not list_waiting(tenant.actor)


def test_a_background_write_outlives_a_graceful_stop_and_is_read_elsewhere(
    add, book, result_of, endpoint, api
):
    add(answerAfterMs=0)
    endpoint.reply({"booking": 1}, delay=0.7)
    with Server() as stopping:
        pending = book(via=Api(stopping, api.token))
    assert (pending["outcome"], result_of(pending, 0)["result"]) == ("pending", {"booking": 1})


@pytest.mark.parametrize("waits", [False, True])
def test_a_write_still_unanswered_at_a_graceful_stop_is_unknown(
    add, book, release, endpoint, tenant, agent, monkeypatch, waits
):
    async def call_then_stop():
        runtime = Runtime()
        toolbox = await runtime.catalog.toolbox(actor, agent)
        call = Call("book", {"slot": "7"}, conversation_id="c", waits=waits)
        calling = asyncio.create_task(invoke(runtime, toolbox, call))
        await asyncio.to_thread(wait_for, lambda: endpoint.requests)
        await runtime.close()
        await calling

    actor = tenant.actor
    add(answerAfterMs=0, timeoutMs=300_000)
    monkeypatch.setattr("tools_app.runtime.process._SECONDS_FOR_BACKGROUND_AT_CLOSE", 0)
    monkeypatch.setattr("tools_app.runtime.process._SECONDS_FOR_LATE_ANSWERS_AT_CLOSE", 0)
    asyncio.run(call_then_stop())
    assert [claim.state for claim in list_waiting(actor)] == ["unknown"]
    assert (book({"slot": "7"})["outcome"], len(endpoint.requests)) == ("unknown", 1)


def test_a_slow_write_that_a_platform_waited_for_needs_attention_if_it_fails(
    add, api, agent, endpoint, tenant
):
    add(answerAfterMs=0)
    endpoint.reply(status=409, delay=0.05)
    sent = {"slot": "7", "system__conversation_id": "c"}
    for count in (1, 2):
        told = api.post(f"/agents/{agent}/elevenlabs/book?wait=true", json=sent).json()
        assert (told["status"], len(list_waiting(tenant.actor))) == (409, count)


def test_no_call_uses_a_value_that_a_pending_call_will_replace(
    add, book, release, result_of, api, agent
):
    with Endpoint() as other:
        find = {"saveFields": {"id": "booking"}, **READ}
        other.reply({"booking": "the-last-patient"})
        api.add_tool(other.url, agent, toolName="find", **find)
        api.add_tool(other.url, agent, toolName="cancel", path="/{{saved.id}}")
        add(answerAfterMs=0, **find)
        assert book({}, toolName="find")["success"]
        pending = book()
        assert book({}, toolName="cancel")["error"] == "missing_value"
        assert book()["logId"] == pending["logId"]
        release()
        result_of(pending)
        book({}, toolName="cancel")
        assert [sent.target for sent in other.requests] == ["/", "/1"]


def test_only_a_tool_that_answers_early_may_run_long(add, api):
    refused = api.patch(route(add()), json={"timeoutMs": 30_001})
    assert list(refused.json()["errors"]) == ["timeoutMs"]
