"""Who called: logging the caller, finding them, and erasing them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents_app.conversations import conversation_key
from agents_app.models import Conversation, ConversationCaller
from logs_app.models import CallLog
from oktivo.accounts.access import Scope
from oktivo.connections.models import UserCredential
from tests.support.endpoint import Answer
from tests.support.servers import wait_for
from tests.support.stored_text import rows_as_text
from tests.support.tenants import data, schema
from tools_app.models import CallerCall, Claim

ADA, BOB = "+14155550100", "+12125550100"


def calling(number):
    return {"variables": {"caller_number": number}}


def find(api, **filters):
    return {row["logId"] for row in data(api.get("/dynamic-tool-logs", params=filters))}


def erase(api, **subject):
    return data(api.post("/erasures", json=subject))


def test_a_caller_is_found_in_any_spelling(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, method="GET")
    numbers = ("+1 (415) 555-0100", BOB, "+442079460958", "+1 555 0199", "anonymous")
    ada, bob, london, odd, nobody = (api.invoke(agent, **calling(n)) for n in numbers)
    user = api.invoke(agent, user={"id": "u-7"})
    logged = [api.log(call)["callerNumber"] for call in (ada, odd, nobody, user)]
    assert (logged, api.log(user)["userId"]) == ([ADA, "+15550199", None, None], "u-7")
    spellings = {
        **dict.fromkeys((ADA, "(415) 555-0100", "1 415.555.0100", "tel:+1-415-555-0100"), (ada,)),
        **dict.fromkeys(("020 7946 0958", "+44 (0)20 7946 0958", "0044 2079460958"), (london,)),
        **{"555 0100": (ada, bob), "555-0199": (odd,), "u-7": (user,)},
        **dict.fromkeys(("312 555 0100", "anonymous", "u-8"), ()),
    }
    for text, calls in spellings.items():
        assert find(api, caller=text) == {call["logId"] for call in calls}, text
    assert find(api, q="415 555 0100") == {ada["logId"]}


@pytest.mark.parametrize(
    "fields", [{"method": "GET"}, {"method": "POST"}, {"requiresConfirmation": True}]
)
def test_the_caller_comes_from_the_conversation_and_never_the_agent(api, endpoint, fields):
    agent = api.add_agent(**calling(BOB))
    api.add_tool(endpoint.url, agent, **fields)
    data(api.put(f"/agents/{agent}/conversations/c", json={"user": {"id": "u"}, **calling(ADA)}))
    named, other = (api.log(api.invoke(agent, conversationId=name)) for name in "cd")
    assert (named["callerNumber"], named["userId"]) == (ADA, "u")
    assert (other["callerNumber"], other["userId"]) == (None, None)


@pytest.mark.parametrize(
    "fields", [{"logBodies": False}, {"sensitiveParams": ["caller_number", "userId"]}]
)
def test_a_hidden_caller_is_still_found_and_erased(api, agent, endpoint, fields):
    api.add_tool(endpoint.url, agent, **fields)
    log_id = api.invoke(agent, user={"id": "lovelace"}, **calling(ADA))["logId"]
    row = rows_as_text(CallLog.unscoped.filter(id=log_id))
    assert "5550100" not in row
    assert "lovelace" not in row
    for text in ("555 0100", "415 555 0100", "lovelace"):
        assert find(api, caller=text) == {log_id}
    assert find(api, caller=BOB) == set()
    assert erase(api, callerNumber="(415) 555-0100") == {"calls": 1, "conversations": 0}


def test_erasing_a_caller_leaves_nothing_of_them_and_all_of_others(tenant, api, agent, endpoint):
    gone = api.add_agent(name="Gone")
    limit = {"maxCallsPerCaller": {"calls": 9, "hours": 1}}
    api.add_tool(endpoint.url, agent, gone, parameterSchema=schema(note="string"), **limit)
    api.add_tool(endpoint.url, agent, toolName="refund", requiresConfirmation=True)
    api.add_tool(endpoint.url, agent, toolName="hours", method="GET")
    ada = {"user": {"id": "ada"}}
    for name in ("ada", "bob"):
        secret = {"value": "a-secret-of-theirs", "origins": [endpoint.url]}
        data(api.put(f"/customers/{tenant.customer.id}/users/{name}/credentials/pms", json=secret))
    # The first call of each conversation comes before the caller is known.
    calls = [api.invoke(agent, toolName="hours", conversationId=name) for name in ("a", "b")]
    data(api.put(f"/agents/{agent}/conversations/b", json=ada))
    calls += [api.invoke(each, conversationId="a", **ada) for each in (agent, gone)]
    calls += [api.invoke(agent, toolName="refund", **ada), api.invoke(agent, **ada)]
    kept = api.invoke(agent, conversationId="c", user={"id": "bob"})
    data(api.delete(f"/agents/{gone}"))

    assert erase(api, userId="ada") == {"calls": 6, "conversations": 3}
    ids = [call["logId"] for call in calls]
    assert find(api) == {kept["logId"]}
    assert set(Claim.unscoped.filter(id__in=ids).values_list("sealed_call", "sealed_answer")) == {
        ("", "")
    }
    assert CallerCall.unscoped.filter(id__in=[*ids, kept["logId"]]).get().id == kept["logId"]
    assert not Conversation.unscoped.filter(id=conversation_key(agent, "b")).exists()
    assert not ConversationCaller.unscoped.filter(agent_id=agent).exists()
    assert UserCredential.unscoped.get(customer=tenant.customer).user_id == "bob"
    assert erase(api, userId="ada") == {"calls": 0, "conversations": 0}
    assert erase(api, conversationId="c") == {"calls": 1, "conversations": 1}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("where", [{}, {"conversationId": "c"}])
def test_a_call_under_way_doesnt_bring_its_caller_back(api, agent, endpoint, method, where):
    api.add_tool(endpoint.url, agent, method=method)
    erased, arrived = threading.Event(), threading.Event()
    endpoint.handler = lambda _: (arrived.set(), erased.wait(30), Answer({"ok": 1}))[-1]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(api.invoke, agent, **where, **calling(ADA))
        wait_for(arrived.is_set)
        erase(api, callerNumber=ADA)
        erased.set()
        assert running.result()["success"]
    assert find(api) == set()
    later = api.invoke(agent, conversationId="d", **calling(ADA))
    assert find(api, caller=ADA) == {later["logId"]}


@pytest.mark.parametrize("reach", ["customer", "agent"])
def test_a_call_under_way_is_erased_only_within_the_actors_reach(
    tenant, api, agent, endpoint, reach
):
    hill = tenant.add_customer()
    theirs, sibling = (api.add_agent(customerUID=hill.id) for _ in range(2))
    api.add_tool(endpoint.url, agent, theirs, sibling, method="GET")
    limited = tenant.key(**{f"{reach}_id": hill.id if reach == "customer" else theirs})
    erased = threading.Event()
    endpoint.handler = lambda _: (erased.wait(30), Answer({"ok": 1}))[-1]
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(api.invoke, each, **calling(ADA)) for each in (agent, sibling, theirs)]
        wait_for(lambda: len(endpoint.requests) == 3)
        erase(limited, callerNumber=ADA)
        erased.set()
    kept = calls[: 1 if reach == "customer" else 2]
    assert find(api) == {call.result()["logId"] for call in kept}


def test_an_erasure_finds_a_count_that_outlived_its_log_and_its_limit(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, maxCallsPerCaller={"calls": 9, "hours": 1})
    gone, kept = (api.invoke(agent, **calling(number)) for number in (ADA, BOB))
    CallLog.unscoped.filter(agent_id=agent).delete()
    data(api.put(f"/shared-tools/{tool['toolId']}", json={"maxCallsPerCaller": None}))
    ids = [gone["logId"], kept["logId"]]
    assert CallerCall.unscoped.filter(id__in=ids).count() == 2
    erase(api, callerNumber=ADA)
    assert CallerCall.unscoped.filter(id__in=ids).get().id == kept["logId"]


def test_an_erasure_keeps_to_what_its_actor_sees(tenant, api, agent, endpoint):
    hill = tenant.add_customer()
    theirs = api.add_agent(customerUID=hill.id)
    api.add_tool(endpoint.url, agent, theirs, method="GET")
    ours, _ = (api.invoke(each, conversationId="c", **calling(ADA)) for each in (agent, theirs))
    member = tenant.signed_in(tenant.add_user("editor", hill))
    assert len(find(member, caller=ADA)) == 1
    assert erase(member, callerNumber=ADA) == {"calls": 1, "conversations": 1}
    assert erase(member, conversationId="c") == {"calls": 0, "conversations": 0}
    for refused in (tenant.signed_in(tenant.add_user("viewer")), tenant.key([Scope.INVOKE])):
        assert refused.post("/erasures", json={"callerNumber": ADA}).status_code == 403
    assert find(api) == {ours["logId"]}


@pytest.mark.parametrize("spelling", [ADA, "415.555.0100"])
def test_a_number_is_erased_however_it_was_sent(api, agent, endpoint, spelling):
    api.add_tool(endpoint.url, agent, method="GET")
    for number in (ADA, "(415) 555-0100", "14155550100", BOB):
        last = api.invoke(agent, **calling(number))
    assert erase(api, callerNumber=spelling)["calls"] == 3
    assert find(api) == {last["logId"]}


def test_an_erasure_never_guesses_whom_it_means(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, method="GET")
    for number in (ADA, "+494155550100"):
        api.invoke(agent, **calling(number))
    unclear = [{"callerNumber": text} for text in ("555 0100", "415 555 0100", "anonymous")]
    for body in (*unclear, {}, {"userId": " "}, {"userId": "a", "conversationId": "b"}):
        assert api.post("/erasures", json=body).status_code == 400, body
    assert len(find(api)) == 2
