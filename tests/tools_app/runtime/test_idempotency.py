"""One write per intention."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import Server, wait_for
from tests.support.tenants import Api, data, schema
from tests.support.writes import SLOT
from tools_app.actions.calls import list_unsettled, purge_claims, settle_unknown
from tools_app.models import Claim
from tools_app.runtime.approvals import send_again
from tools_app.runtime.process import run_sync


def test_a_model_that_books_again_gets_the_first_booking(add, book, api, endpoint):
    add()
    first, again = book(callId="c1"), book(callId="c2")
    assert (first["repeated"], again["repeated"], again["success"]) == (False, True, True)
    assert again["result"]["booking"] == 1
    assert "not done again" in again["result"]["alreadyDone"]
    assert api.log(again)["repeatOf"] == first["logId"]
    assert len(endpoint.requests) == 1

    assert not book(conversationId="another")["repeated"]
    assert not book({"slot": "S8"})["repeated"]


def test_the_window_ends_but_a_call_id_holds_for_a_day(add, book, endpoint, clock):
    add()
    first = book(callId="c1")
    book(callId="c2")
    clock.advance(31)
    assert book(callId="c2")["result"] == first["result"]
    assert book(callId="c3")["error"] == "possible_repeat"
    clock.advance(hours=24)
    assert not book({"slot": "S9"}, callId="c1")["repeated"]


@pytest.mark.parametrize(
    ("fields", "call"),
    [
        ({"repeatWindowMs": 0}, {}),
        ({"effect": "read"}, {"callId": "c1"}),
        ({}, {"conversationId": None}),
    ],
)
def test_some_calls_always_run(add, book, endpoint, fields, call):
    add(**fields)
    assert [book(**call)["repeated"] for _ in range(2)] == [False, False]
    assert len(endpoint.requests) == 2


def test_a_write_with_no_conversation_says_so_in_its_log(add, book, api):
    add()
    assert "No conversationId" in api.log(book(conversationId=None))["notes"][0]


def test_other_server_values_are_another_intention(add, book):
    add(fixedParams={"site": "{{site}}", "at": "{{now}}"})
    calls = [book(variables={"site": site, "unused": n}) for n, site in enumerate("aab")]
    assert [call["repeated"] for call in calls] == [False, True, False]


def test_a_call_id_cannot_be_reused_for_something_else(add, book, api, agent):
    add()
    book(callId="c1")
    other = {"toolName": "book", "arguments": {"slot": "S8"}, "callId": "c1", "conversationId": "c"}
    assert api.post(f"/agents/{agent}/invoke", json=other).status_code == 409
    assert not book({"slot": "S8"}, callId="c1", user={"id": "someone-else"})["repeated"]


def test_a_resend_is_answered_even_after_the_tool_has_gone(add, book, api):
    tool = add()
    first = book(callId="c1")
    data(api.delete(f"/shared-tools/{tool['toolId']}"))
    assert book(callId="c1")["result"] == first["result"]
    assert book(callId="c2")["error"] == "tool_not_found"


@pytest.mark.parametrize("status", [400, 429, 501, 503])
def test_a_failed_write_may_be_tried_again(add, book, endpoint, status):
    add()
    endpoint.reply(status=status)
    assert book()["outcome"] == "failed"
    endpoint.reply()
    assert book()["success"]


def test_a_caller_that_hangs_up_and_resends_gets_the_one_result(add, book, api, agent, endpoint):
    add()
    endpoint.reply({"booking": 1}, status=201, delay=1)
    call = {"toolName": "book", "arguments": SLOT, "callId": "c1", "conversationId": "c"}
    with pytest.raises(httpx.ReadTimeout):
        api.post(f"/agents/{agent}/invoke", json=call, timeout=0.3)
    assert book(callId="c1")["result"] == {"booking": 1}
    assert len(endpoint.requests) == 1


def test_a_timed_out_write_is_unknown_until_its_late_answer(
    add, book, api, endpoint, release, clock
):
    add(retryOnFailure=True)
    clock.advance_on_request(endpoint)
    result = book()
    assert (result["outcome"], result["error"]) == ("unknown", "timeout")
    assert result["result"]["error"] == "OUTCOME_UNKNOWN"

    release()
    late = wait_for(lambda: api.log(result).get("lateAnswer"))
    assert (late["status"], late["body"]) == (201, {"booking": 1})
    assert api.log(result)["outcome"] == "succeeded"
    assert (book()["result"]["booking"], len(endpoint.requests)) == (1, 1)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(status=201, body="<oops", headers={"Content-Type": "application/json"}),
        Answer(status=303),
        *(Answer(status=status) for status in (500, 502, 504, 520, 524)),
        Answer(drop=True),
    ],
)
def test_a_write_that_may_have_landed_is_unknown_and_never_resent(
    add, book, endpoint, answer, clock
):
    add(retryOnFailure=True, repeatWindowMs=0)
    endpoint.handler = lambda _: answer
    first = book()
    clock.advance(hours=23)
    again = book()
    assert (first["outcome"], again["outcome"], again["repeated"]) == ("unknown", "unknown", True)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(("seconds", "outcome", "sent"), [(0, "failed", 2), (2.1, "unknown", 1)])
def test_only_a_quick_503_means_that_nothing_was_done(
    add, book, endpoint, clock, seconds, outcome, sent
):
    add(retryOnFailure=True, repeatWindowMs=0)
    endpoint.reply(status=503)
    clock.advance_on_request(endpoint, seconds)
    first = book()
    clock.advance(hours=23)
    assert (first["outcome"], book()["outcome"], len(endpoint.requests)) == (outcome, outcome, sent)


@pytest.mark.parametrize(("was_done", "sent"), [(True, 1), (False, 2)])
def test_a_person_settles_an_unknown_write(add, book, tenant, endpoint, was_done, sent):
    add()
    endpoint.reply(status=504)
    log_id = book()["logId"]
    assert [claim.id for claim in list_unsettled(tenant.actor)] == [log_id]
    settle_unknown(tenant.actor, log_id=log_id, was_done=was_done)
    endpoint.reply()
    assert (book()["success"], len(endpoint.requests)) == (True, sent)
    assert not list_unsettled(tenant.actor)


def test_an_unknown_write_is_sent_again_under_the_same_key(add, book, api, tenant, endpoint):
    add()
    endpoint.reply(status=504)
    first = book()

    def again():
        return run_sync(lambda runtime: send_again(runtime, actor, first["logId"])).ending.outcome

    actor = tenant.actor
    endpoint.reply(status=500)
    assert again() == "unknown"
    endpoint.reply()
    assert again() == "succeeded"
    assert len({request.headers["Idempotency-Key"] for request in endpoint.requests}) == 1
    assert [attempt["status"] for attempt in api.log(first)["attempts"]] == [504, 500, 200]


@pytest.mark.parametrize("call_id", ["same", "call-{}"])
def test_fifty_identical_writes_at_two_processes_arrive_once(
    add, book, api, second_api, endpoint, call_id
):
    add()
    endpoint.reply({"booking": 1}, delay=0.2)
    with ThreadPoolExecutor(50) as pool:
        results = list(
            pool.map(
                lambda n: book(via=(api, second_api)[n % 2], callId=call_id.format(n)), range(50)
            )
        )
    assert len(endpoint.requests) == 1
    assert {result["result"]["booking"] for result in results} == {1}
    assert sum(not result["repeated"] for result in results) == 1
    assert len(data(api.get("/dynamic-tool-logs"))) == 50


def test_a_crash_in_the_middle_of_a_write_never_books_twice(add, book, api, endpoint, clock):
    add(timeoutMs=30_000)
    endpoint.reply(delay=60)
    with Server() as doomed, ThreadPoolExecutor() as pool:
        lost = pool.submit(book, via=Api(doomed, api.token), callId="c1")
        wait_for(lambda: endpoint.requests)
        doomed.kill()
        assert isinstance(lost.exception(), httpx.TransportError)
        doomed.start()
        # The resend comes while the write could still be running, and has to wait that out.
        clock.advance(25)
        outcomes = clock.hurry(lambda: [book(callId=each)["outcome"] for each in ("c1", "c2")])
    assert (outcomes, len(endpoint.requests)) == (["unknown", "unknown"], 1)
    first = data(api.get("/dynamic-tool-logs"))[-1]
    assert (first["outcome"], first["arguments"], first["isRunning"]) == ("unknown", SLOT, False)


def test_an_endpoint_that_closes_idle_connections_gets_each_write_once(api, agent):
    with Endpoint(idle_timeout=0) as hasty:
        api.add_tool(hasty.url, agent)
        assert [api.invoke(agent)["outcome"] for _ in range(20)] == ["succeeded"] * 20
        assert len(hasty.requests) == 20


def test_erasing_a_conversation_keeps_only_what_stops_a_second_write(
    add, book, api, agent, endpoint
):
    add()
    first = book(conversationId="a/b", callId="c1")
    kept = book(conversationId="other")
    data(api.delete(f"/agents/{agent}/conversations/a%2Fb"))

    assert [log["logId"] for log in data(api.get("/dynamic-tool-logs"))] == [kept["logId"]]
    assert Claim.unscoped.get(id=first["logId"]).sealed_answer == ""
    again = book(conversationId="a/b", callId="c1")
    assert (again["success"], again["repeated"], len(endpoint.requests)) == (True, True, 2)


def test_claims_are_encrypted_and_purged_after_a_day(add, book, endpoint):
    add()
    endpoint.reply({"patient": "Lovelace"})
    fresh = Claim.unscoped.filter(id=book()["logId"])
    assert "Lovelace" not in str(fresh.values().get())
    stale = Claim.unscoped.filter(id=book(conversationId="old")["logId"])
    stale.update(id=f"log_0000{stale.get().id[8:]}")
    purge_claims()
    assert list(Claim.unscoped.filter(agent_id=fresh.get().agent_id)) == list(fresh)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_write_under_way_does_not_bring_back_an_erased_conversation(
    add, book, api, agent, endpoint, release, clock, is_late
):
    add(saveFields={"id": "booking"})
    add(toolName="cancel", path="/{{saved.id}}")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(book)
        wait_for(lambda: endpoint.requests)
        data(api.delete(f"/agents/{agent}/conversations/c"))
        if is_late:
            clock.advance(31)
            assert writing.result()["outcome"] == "unknown"
        release()
    claim = Claim.unscoped.filter(id=writing.result()["logId"], state="succeeded")
    assert wait_for(claim.first).sealed_answer == ""
    assert data(api.get("/dynamic-tool-logs")) == []
    assert book(toolName="cancel")["error"] == "missing_value"


def test_the_same_intention_is_known_however_it_is_spelled(api, agent, endpoint, book):
    tool = api.add_tool(endpoint.url, agent, parameterSchema=schema(a="number", b="number"))
    book({"a": 10, "b": 1}, user={"id": "ada"})
    assert book({"b": "1", "a": 10.0})["repeated"]
    assert not book({"a": 10, "b": 1}, user={"id": "eve"})["repeated"]
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"fixedParams": {"site": "south"}}))
    assert not book({"a": 10, "b": 1})["repeated"]


def test_a_stored_call_whose_users_credential_is_gone_is_not_sent(add, book, api, tenant, endpoint):
    headers = [{"key": "X-Calendar", "value": "{{user.creds.calendar}}"}]
    add(headers=headers)
    add(toolName="cancel", headers=headers, requiresConfirmation=True)
    vault = f"/customers/{tenant.customer.id}/users/ada/credentials/calendar"
    credential = {"value": "key-of-ada", "origins": [endpoint.url]}
    ada, actor = {"id": "ada"}, tenant.actor
    data(api.put(vault, json=credential))
    endpoint.reply(status=504)
    unknown, held = book(user=ada), book(toolName="cancel", user=ada, conversationId="d")
    data(api.delete(vault))

    path = f"/agents/{api.log(held)['agentId']}/confirmations/{held['confirmation']['id']}"
    assert api.post(path, json={"decision": "approve"}).json()["error"] == "integration_unavailable"
    run_sync(lambda runtime: send_again(runtime, actor, unknown["logId"]))
    # The first send may still have landed.
    assert unknown["logId"] in [claim.id for claim in list_unsettled(actor)]
    data(api.put(vault, json=credential))
    assert (book(user=ada)["outcome"], len(endpoint.requests)) == ("unknown", 1)
