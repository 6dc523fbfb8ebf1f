"""`requires`, `replyRequires`, an agent's rules and per-caller limits, through real calls."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db.models import F

from tests.support.callers import model_call, told_in
from tests.support.endpoint import Answer
from tests.support.tenants import data, schema
from tests.support.tools import change, edit, freeze, route
from tools_app.models import CallerCall

NUMBER = "+14155550100"
CALLER = {"variables": {"caller_number": NUMBER}}
VERIFIED = {"rule": "{{saved.patient_id}}", "otherwise": "Verify first."}
THEIRS = {"rule": "order.phone == {{caller_number}}", "otherwise": "No such order."}
ORDER = {"order": {"id": "O-77", "phone": "(415) 555-0100"}}
ONCE = {"maxCallsPerCaller": {"calls": 1, "hours": 24}}


def refusal(rule):
    return {"error": "TOOL_REFUSED", "message": rule["otherwise"]}


@pytest.fixture
def verify(api, agent):
    def verify():
        return api.invoke(agent, {}, "verify", conversationId="c")

    saving = {"mockResponse": {"id": "P1"}, "saveFields": {"patient_id": "id"}}
    verify.tool = api.add_tool("", agent, toolName="verify", mock=True, effect="read", **saving)
    return verify


@pytest.mark.parametrize(
    "fields",
    [{}, {"method": "GET"}, {"path": "/{{saved.patient_id}}"}, {"requiresConfirmation": True}],
)
def test_nothing_is_sent_or_held_until_the_rule_is_met(add, book, verify, endpoint, fields):
    add(requires=[VERIFIED], **fields)
    refused = book(callId="a")
    assert (refused["error"], refused["result"]) == ("rule_not_met", refusal(VERIFIED))
    assert not endpoint.requests
    verify()
    assert book(callId="a")["outcome"] in ("succeeded", "held")


def test_resends_and_repeats_come_before_rules_and_rules_before_limits(add, book, verify, api):
    add(requires=[VERIFIED], maxCallsPerConversation=1)
    verify()
    assert book(callId="a")["success"]
    edit(api, verify.tool, mockResponse={})
    verify()
    assert book(callId="a")["success"]
    assert "alreadyDone" in book()["result"]
    assert book({"slot": "other"})["error"] == "rule_not_met"


def test_an_agents_rule_covers_its_tools_and_its_exceptions_follow_a_rename(
    add, book, verify, api, agent
):
    add(method="GET")
    transfers = [{"name": "Desk", "number": "+14155550123"}]
    change(api, agent, requires=[{**VERIFIED, "except": ["verify"]}], transfers=transfers)
    assert book()["result"] == refusal(VERIFIED)
    assert api.invoke(agent, {}, "transfer_call")["error"] != "rule_not_met"

    edit(api, verify.tool, toolName="check")
    assert data(api.get(f"/agents/{agent}"))["requires"][0]["except"] == ["check"]
    calls = [model_call("openai", name, {}, name) for name in ("check", "book")]
    body = {"format": "openai", "calls": calls, "conversationId": "c"}
    _, booked = data(api.post(f"/agents/{agent}/tool-calls", json=body))
    assert told_in("openai", booked) == {"booking": 1}


def test_an_argument_cannot_meet_an_agents_rule(add, book, api, agent):
    add()
    change(api, agent, requires=[{"rule": "{{slot}}", "otherwise": "No."}])
    assert book()["error"] == "rule_not_met"
    assert book(variables={"slot": "yes"})["success"]
    bad = api.patch(f"/agents/{agent}", json={"requires": [{"rule": "a ==", "otherwise": "No."}]})
    assert "requires.0.rule" in bad.json()["errors"]


def test_a_pinned_version_keeps_its_rules(add, book, api, agent):
    tool = add(requires=[VERIFIED])
    freeze(api, agent)
    edit(api, tool, requires=[])
    assert book()["error"] == "rule_not_met"
    change(api, agent, liveVersion=None)
    assert book()["success"]


@pytest.fixture
def orders(api, agent, endpoint):
    def add(**fields):
        saving = {"saveFields": {"order": "order.id"}, "replyRequires": [THEIRS]}
        return api.add_tool(endpoint.url, agent, method="GET", **saving, **fields)

    change(api, agent, country="US", variables={"caller_number": NUMBER})
    endpoint.reply(ORDER)
    return add


def test_a_reply_is_shown_and_saved_only_for_its_own_caller(orders, book, api, agent):
    orders(parameterSchema=schema(caller_number="string"))
    saved = {"rule": "{{saved.order}}", "otherwise": "Find it."}
    api.add_tool("", agent, toolName="cancel", mock=True, requires=[saved])
    assert book({}, **CALLER)["result"] == ORDER
    assert book({}, toolName="cancel")["success"]
    for stranger in ({}, {"caller_number": "anonymous"}, {"caller_number": "+14155550199"}):
        refused = book({"caller_number": NUMBER}, variables=stranger)
        assert refused["result"] == refusal(THEIRS)
    assert book({}, toolName="cancel")["result"] == refusal(saved)
    assert api.log(refused)["response"]["body"] == ORDER


@pytest.mark.parametrize("status", [200, 404, 500])
def test_reply_rules_keep_an_errors_body_from_the_model(orders, book, endpoint, status):
    orders(failWhen="error")
    endpoint.reply({**ORDER, "error": "O-77 is closed"}, status=status)
    result = book({}, **CALLER)
    assert not result["success"]
    assert "O-77" not in str(result)


@pytest.mark.parametrize(("context", "error"), [(CALLER, None), ({}, "rule_not_met")])
def test_an_approved_read_is_judged_for_the_caller_who_asked(
    orders, book, api, agent, context, error
):
    orders(requiresConfirmation=True)
    hold = book({}, **context)["confirmation"]["id"]
    decided = api.post(f"/agents/{agent}/confirmations/{hold}", json={"decision": "approve"})
    assert decided.json()["error"] == error


def test_a_header_can_be_picked_from_a_reply_with_no_body(add, book, endpoint):
    add(responseFields={"at": "header('location')", "slot": "{{slot}}"})
    endpoint.handler = lambda _: Answer(body=b"", status=201, headers={"Location": "/bookings/7"})
    assert book({"slot": "9"})["result"] == {"at": "/bookings/7", "slot": "9"}


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_callers_limit_holds_across_conversations_and_processes(
    add, book, api, second_api, endpoint, method
):
    tool = add(method=method, maxCallsPerCaller={"calls": 2, "hours": 24})

    def call(n):
        return book(via=(api, second_api)[n % 2], conversationId=f"c{n}", **CALLER)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(call, range(6)))
    assert (
        sorted(str(each["error"]) for each in results) == ["None"] * 2 + ["call_limit_reached"] * 4
    )
    assert len(endpoint.requests) == 2

    edit(api, tool, toolName="renamed")
    spelt = {"caller_number": "+1 (415) 555-0100"}
    assert book(toolName="renamed", variables=spelt)["error"] == "call_limit_reached"
    assert book(toolName="renamed", user={"id": "u1"}, **CALLER)["success"]
    counted = CallerCall.unscoped.filter(id__in=[each["logId"] for each in results])
    counted.update(counted_at=F("counted_at") - timedelta(hours=24))
    assert book(toolName="renamed", conversationId="d", **CALLER)["success"]


def test_a_limit_refuses_an_unknown_caller_and_counts_only_what_is_sent(add, book, api, agent):
    add(readBack="{{slot}}?", **ONCE)
    assert book(variables={"caller_number": "anonymous"})["error"] == "call_limit_reached"
    hold = book(**CALLER)["confirmation"]["id"]
    api.post(f"/agents/{agent}/confirmations/{hold}", json={"decision": "decline"})
    assert book(turn=1, **CALLER)["error"] == "read_back_required"
    assert book(turn=2, callerSaid="yes", **CALLER)["success"]
    assert "alreadyDone" in book(turn=3, **CALLER)["result"]
    assert book({"slot": "other"}, turn=3, **CALLER)["error"] == "call_limit_reached"


def test_a_test_skips_rules_and_the_limit_and_says_so(add, api):
    tool = add(requires=[VERIFIED], **ONCE)
    result = api.post(f"{route(tool)}/test", json={"arguments": {"slot": "9"}}).json()
    assert result["success"]
    assert [note.startswith("A test skips") for note in api.log(result)["notes"]] == [True, True]


def test_the_edit_check_says_which_calls_a_new_rule_would_refuse(add, book, api):
    tool = add()
    early, _ = book({"slot": "8"}), book({"slot": "9"})

    def check(rule):
        return data(api.post(f"{route(tool)}/check", json={"changes": {"requires": [rule]}}))

    report = check({"rule": "{{slot}} != '8'", "otherwise": "Too early."})
    assert [each["logId"] for each in report["refused"]] == [early["logId"]]
    assert report["unaffected"] == 1
    assert len(check(VERIFIED)["unjudged"]) == 2
