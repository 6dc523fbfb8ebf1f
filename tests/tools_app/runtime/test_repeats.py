"""An identical write under a new call id, and what becomes of writes that wait."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from logs_app.models import CallLog, Incident
from logs_app.tallies import group_calls
from oktivo.core.errors import Conflict
from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import wait_for
from tests.support.tenants import data
from tests.support.writes import SLOT
from tools_app.actions.calls import settle_unknown
from tools_app.models import Claim
from tools_app.runtime.approvals import send_again
from tools_app.runtime.process import run_sync


@pytest.fixture
def batch(api, agent):
    def batch(*calls, call_id=None):
        """What the model gets for each `(tool, slot)`."""
        batch.made += 1
        calls = [
            {
                "id": call_id or f"call_{batch.made}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps({"slot": slot})},
            }
            for n, (name, slot) in enumerate(calls)
        ]
        body = {"format": "openai", "calls": calls, "conversationId": "c"}
        answers = data(api.post(f"/agents/{agent}/tool-calls", json=body))
        return [json.loads(answer["content"]) for answer in answers]

    batch.made = 0
    return batch


@pytest.fixture
def decide(api, agent):
    def decide(held, decision="approve"):
        route = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
        return api.post(route, json={"decision": decision}).json()

    return decide


@pytest.fixture
def resend(tenant):
    actor = tenant.actor
    return lambda result: run_sync(lambda runtime: send_again(runtime, actor, result["logId"]))


def test_after_another_write_a_repeat_is_questioned_and_then_sent_once(add, book, endpoint, clock):
    add()
    add(toolName="cancel")
    book()
    book(toolName="cancel")
    clock.advance(20)
    asked = book(callId="again")
    assert (asked["outcome"], asked["error"]) == ("failed", "possible_repeat")
    told = asked["result"]
    assert (told["error"], told["earlierResult"]) == ("DONE_EARLIER", {"booking": 1})
    assert told["secondsAgo"] >= told["writesSince"][0]["secondsAgo"] >= 20
    assert [write["toolName"] for write in told["writesSince"]] == ["cancel"]

    assert book()["error"] == "possible_repeat"
    clock.advance(5)
    assert book(callId="again")["result"] == {"booking": 3}
    assert "alreadyDone" in book()["result"]
    assert len(endpoint.requests) == 3


def test_a_write_to_any_api_counts_but_an_approved_read_does_not(add, book, api, agent, decide):
    add()
    add(toolName="peek", method="GET", requiresConfirmation=True)
    book()
    assert decide(book(toolName="peek"))["success"]
    assert book()["repeated"]
    with Endpoint() as sms:
        api.add_tool(sms.url, agent, toolName="text")
        book({}, toolName="text")
    assert book()["error"] == "possible_repeat"


@pytest.mark.parametrize(("status", "outcome"), [(201, "succeeded"), (504, "unknown")])
def test_a_rename_hides_no_repeat(add, book, api, endpoint, status, outcome):
    tool = add()
    endpoint.reply(status=status)
    book()
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"toolName": "reserve"}))
    assert (book(toolName="reserve")["outcome"], len(endpoint.requests)) == (outcome, 1)


def test_a_question_lapses_and_one_answer_sends_one_write(add, book, endpoint, clock):
    add()
    book()
    for seconds in (31, 301):
        clock.advance(seconds)
        assert book()["error"] == "possible_repeat"
    clock.advance(5)
    endpoint.reply(status=409)
    assert [book()["error"] for _ in range(2)] == ["http_status_error", "possible_repeat"]


def test_an_idempotent_write_is_sent_rather_than_questioned(add, book, clock):
    add(effect="idempotent_write")
    book()
    assert book()["repeated"]
    clock.advance(31)
    assert book()["result"] == {"booking": 2}


def test_a_question_keeps_saved_values_and_is_no_failure(add, book, agent, endpoint, clock):
    tool = add(saveFields={"id": "booking"})
    add(toolName="show", method="GET", path="/{{saved.id}}")
    book()
    clock.advance(31)
    assert book()["error"] == "possible_repeat"
    assert book({}, toolName="show")["success"]
    assert endpoint.requests[-1].target == "/1"
    assert {g.outcome for g in group_calls(CallLog.unscoped.filter(agent_id=agent))} == {
        "succeeded"
    }
    assert not Incident.unscoped.filter(tool_id=tool["toolId"])


@pytest.mark.parametrize("how", ["marked", "sent again", "approved"])
def test_the_window_starts_when_the_model_is_told(
    add, book, tenant, endpoint, decide, resend, how, clock
):
    add(requiresConfirmation=how == "approved")
    endpoint.reply(status=504)
    first = book()
    endpoint.reply()
    if how == "marked":
        settle_unknown(tenant.actor, log_id=first["logId"], was_done=True)
    else:
        (decide if how == "approved" else resend)(first)
    for seconds in (3600, 10):
        clock.advance(seconds)
        assert "alreadyDone" in book()["result"]
    clock.advance(21)
    assert book()["error"] == "possible_repeat"


def test_a_late_success_outranks_not_done_and_is_told_however_late(
    add, book, api, tenant, endpoint, release, clock
):
    add()
    clock.advance_on_request(endpoint)
    first = book()
    settle_unknown(tenant.actor, log_id=first["logId"], was_done=False)
    release()
    wait_for(lambda: api.log(first)["success"])
    clock.advance(hours=1)
    assert "alreadyDone" in book()["result"]


def test_marking_a_write_done_does_not_hide_what_followed_it(add, book, tenant, endpoint):
    add()
    add(toolName="cancel")
    endpoint.reply(status=504)
    first = book()
    endpoint.reply()
    book(toolName="cancel")
    settle_unknown(tenant.actor, log_id=first["logId"], was_done=True)
    assert book()["error"] == "possible_repeat"


def test_a_late_5xx_leaves_a_write_unknown(add, book, api, endpoint, release, clock):
    add()
    clock.advance_on_request(endpoint)
    first = book()
    release(501)
    wait_for(lambda: api.log(first).get("lateAnswer"))
    assert (book()["outcome"], len(endpoint.requests)) == ("unknown", 1)


def test_after_a_quick_503_the_same_write_keeps_its_key(add, book, endpoint):
    add(repeatWindowMs=0)
    for status in (503, 429, 503, 201, 400, 201):
        endpoint.reply(status=status)
        book()
    keys = [request.headers["Idempotency-Key"] for request in endpoint.requests]
    assert (len(set(keys[:4])), len(set(keys))) == (1, 3)


def test_writes_of_one_batch_leave_each_others_windows_open(add, batch, endpoint):
    add()
    add(toolName="note")
    calls = ("book", "S7"), ("note", "S7")
    batch(*calls)
    assert all("alreadyDone" in result for result in batch(*calls))
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("waiting", ["AWAITING_APPROVAL", "DONE_EARLIER"])
def test_writes_after_one_that_waits_are_not_sent(add, book, batch, endpoint, waiting, clock):
    add(requiresConfirmation=waiting == "AWAITING_APPROVAL")
    add(toolName="text", path="/text")
    add(toolName="find", method="GET", path="/find")
    if waiting == "DONE_EARLIER":
        book()
        clock.advance(31)
    first, text, found = batch(("book", "S7"), ("text", "S7"), ("find", "S7"))
    assert (first["error"], text["error"], "error" in found) == (waiting, "TOOL_REFUSED", False)
    assert "book" in text["message"]
    assert "/text" not in [request.target for request in endpoint.requests]
    assert book(toolName="text", callId="call_1_1")["repeated"] is False


def test_a_provider_may_give_every_call_the_same_id(add, batch, api):
    tool = add()
    add(toolName="note")
    calls = ("book", "S7"), ("book", "S8"), ("note", "S8")
    results = [{"booking": n} for n in (1, 2, 3)]
    assert [batch(call, call_id="call_0")[0] for call in calls] == results
    data(api.delete(f"/shared-tools/{tool['toolId']}"))
    assert batch(*calls, call_id="call_0") == results
    assert batch(("book", "S9"), call_id="call_0")[0]["error"] == "TOOL_UNAVAILABLE"


def test_repeats_add_nothing_to_what_the_next_one_reads(add, book, clock):
    add(effect="idempotent_write")
    first = book()
    for _ in range(5):
        clock.advance(31)
        assert [book()["repeated"] for _ in range(2)] == [False, True]
    own = Claim.unscoped.filter(agent_id=Claim.unscoped.get(id=first["logId"]).agent_id)
    assert own.exclude(intent=None).count() == 2
    assert not own.filter(state="repeat").exclude(conversation_key=None)


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_limited_tool_is_refused_outside_a_conversation(add, book, endpoint, effect):
    add(maxCallsPerConversation=1, effect=effect)
    assert book(conversationId=None)["error"] == "call_limit_reached"
    assert endpoint.requests == []


@pytest.mark.parametrize("end", ["declined", "expired", "changed", "erased"])
def test_a_hold_counts_only_while_it_stands(add, book, decide, api, agent, end, clock):
    tool = add(maxCallsPerConversation=1, requiresConfirmation=True)
    held = book()
    assert book({"slot": "S8"})["error"] == "call_limit_reached"
    if end == "expired":
        clock.advance(minutes=16)
    elif end == "erased":
        data(api.delete(f"/agents/{agent}/conversations/c"))
    else:
        data(api.patch(f"/shared-tools/{tool['toolId']}", json={"path": "/v2"}))
        decide(held, "decline" if end == "declined" else "approve")
    assert decide(book())["success"]
    assert book({"slot": "S8"})["error"] == "call_limit_reached"


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_call_that_never_left_does_not_count(add, book, endpoint, effect):
    add(maxCallsPerConversation=1, effect=effect)
    endpoint.__exit__()
    assert [book()["error"] for _ in range(2)] == ["connection_failed"] * 2


@pytest.mark.parametrize("change", ["edited", "replaced"])
def test_a_write_is_not_sent_again_by_another_tool(add, book, api, endpoint, resend, change):
    route = f"/shared-tools/{add()['toolId']}"
    endpoint.reply(status=504)
    first = book()
    if change == "edited":
        data(api.patch(route, json={"path": "/v2"}))
    else:
        data(api.delete(route))
        add()
    with pytest.raises(Conflict, match="has changed"):
        resend(first)
    assert len(endpoint.requests) == 1


def test_a_write_is_sent_again_as_it_was_and_both_are_logged(
    add, book, api, endpoint, resend, clock
):
    add(fixedParams={"at": "{{now}}"})
    endpoint.reply(status=504)
    first = book()
    clock.advance(60)
    endpoint.reply()
    resend(first)
    assert endpoint.requests[0].body == endpoint.requests[1].body
    log = api.log(first)
    [earlier] = log["earlierSends"]
    assert (earlier["response"]["status"], log["response"]["status"]) == (504, 200)


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        ("approve", "succeeded"),
        ("decline", "failed"),
        ("send again", "succeeded"),
        ("done", "succeeded"),
        ("not done", "failed"),
    ],
)
def test_repeats_follow_their_write_and_what_the_model_got_stays(
    add, book, api, tenant, endpoint, decide, resend, how, outcome
):
    add(requiresConfirmation=how in ("approve", "decline"))
    endpoint.reply(status=504)
    calls = [book(callId=call_id) for call_id in ("c1", "c1", "c2")]
    others = [book({"slot": "S8"}) for _ in range(2)]
    endpoint.reply()
    if how == "send again":
        resend(calls[0])
    elif "done" in how:
        settle_unknown(tenant.actor, log_id=calls[0]["logId"], was_done=how == "done")
    else:
        decide(calls[0], how)
    for call in calls:
        log = api.log(call)
        assert (log["outcome"], log["result"]) == (outcome, call["result"])
    assert api.log(others[1])["outcome"] == others[1]["outcome"]


@pytest.mark.parametrize("fields", [{"path": "/{{saved.patient}}"}, {"mock": True}])
def test_a_value_that_nothing_has_saved_names_the_tool_to_call(add, book, fields):
    add(toolName="find_patient", method="GET", saveFields={"patient": "id"})
    add(fixedParams={"patient": "{{saved.patient}}"}, **fields)
    result = book(SLOT)
    assert (result["error"], result["result"]["error"]) == ("missing_value", "TOOL_REFUSED")
    assert "Call find_patient first" in result["result"]["message"]


def test_a_model_that_retries_too_soon_does_not_restart_its_wait(add, book, endpoint, clock):
    add()
    book()
    clock.advance(31)
    for _ in range(2):
        assert book()["error"] == "possible_repeat"
        clock.advance(2.5)
    assert book()["result"] == {"booking": 2}
    assert "alreadyDone" in book()["result"]


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_limit_outlasts_a_rename_and_a_replacement(add, book, api, endpoint, effect):
    limited = {"effect": effect, "maxCallsPerConversation": 1}
    route = f"/shared-tools/{add(**limited)['toolId']}"
    assert book()["success"]
    data(api.patch(route, json={"toolName": "reserve"}))
    add(**limited)
    for name in ("reserve", "book"):
        assert book({"slot": "S8"}, toolName=name)["error"] == "call_limit_reached"
    assert len(endpoint.requests) == 1


def test_a_declined_hold_is_refunded_across_a_rename(add, book, api, decide):
    tool = add(maxCallsPerConversation=1, requiresConfirmation=True)
    held = book()
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"toolName": "reserve"}))
    assert book({"slot": "S8"}, toolName="reserve")["error"] == "call_limit_reached"
    decide(held, "decline")
    assert book({"slot": "S8"}, toolName="reserve")["outcome"] == "held"


@pytest.mark.parametrize("is_during", [True, False])
@pytest.mark.parametrize(("status", "outcome"), [(201, "succeeded"), (409, "unknown")])
def test_once_a_write_is_sent_again_only_a_success_of_its_first_send_settles_it(
    add, book, api, endpoint, resend, clock, status, outcome, is_during
):
    add()
    gates = threading.Event(), threading.Event()

    def answer(_):
        index = len(endpoint.requests) - 1
        gates[index].wait(30)
        return Answer({"booking": 1}, status=(status, 504)[index])

    endpoint.handler = answer
    clock.advance_on_request(endpoint)
    first = book()
    with ThreadPoolExecutor() as pool:
        again = pool.submit(resend, first)
        if is_during:
            wait_for(lambda: endpoint.requests[1:])
            gates[0].set()
            wait_for(lambda: api.log(first).get("lateAnswer"))
        gates[1].set()
        again.result()
    gates[0].set()
    wait_for(lambda: api.log(first).get("lateAnswer"))
    assert api.log(first)["outcome"] == book()["outcome"] == outcome
    assert len(endpoint.requests) == 2


def test_a_write_that_was_marked_not_done_while_its_process_stalled_still_stops_repeats(
    add, book, tenant, endpoint, release
):
    add()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(book)
        wait_for(lambda: endpoint.requests)
        claims = Claim.unscoped.filter(organization_id=tenant.organization.id)
        # To everyone else, the deadline has passed with no word from the process.
        claims.update(ends_at=timezone.now() - timedelta(minutes=1))
        settle_unknown(tenant.actor, log_id=claims.get().id, was_done=False)
        release()
        assert first.result()["success"]
    assert "alreadyDone" in book()["result"]
    assert len(endpoint.requests) == 1
