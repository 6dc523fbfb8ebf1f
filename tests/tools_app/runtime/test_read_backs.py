"""A call that is read back runs only after the caller has spoken again, and didn't say no."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from logs_app.models import CallLog
from logs_app.tallies import group_calls
from oktivo.client import Oktivo
from oktivo.connections.encryption import decrypt
from tests.support.callers import HANDSHAKE, MODERN, model_call, new_id, rpc
from tests.support.servers import Server
from tests.support.tenants import INTERNAL, Api, data, schema
from tests.support.writes import SLOT
from tools_app.actions.calls import list_waiting
from tools_app.models import Claim

LINE = "Slot {{slot}}. Shall I book it?"
VERIFIED = {"rule": "{{patient}}", "otherwise": "Verify the caller."}
OTHER = {"slot": "S8"}


def is_read_back(result):
    return (result["outcome"], result["error"]) == ("held", "read_back_required")


@pytest.fixture
def batch(api, agent):
    def batch(turn, *calls):
        """The error, or None, that the model gets for each `(tool, slot)`."""
        calls = [model_call("openai", name, {"slot": slot}, new_id()) for name, slot in calls]
        body = {"format": "openai", "calls": calls, "conversationId": "c", "turn": turn}
        answers = data(api.post(f"/agents/{agent}/tool-calls", json=body))
        return [json.loads(answer["content"]).get("error") for answer in answers]

    return batch


def test_a_call_runs_once_in_the_turn_after_its_read_back(add, book, endpoint, tenant):
    add(readBack=LINE)
    first = book(turn=3, callId="same")
    assert is_read_back(first)
    assert "confirmation" not in first
    assert first["result"].keys() == {"error", "say", "message"}
    assert first["result"]["error"] == "READ_BACK"
    assert first["result"]["say"] == "Slot S7. Shall I book it?"
    assert not endpoint.requests
    assert not list_waiting(tenant.actor)
    assert not list(group_calls(CallLog.unscoped.filter(id=first["logId"])))

    with ThreadPoolExecutor(4) as pool:
        ids = ["same", "same", "b", "c"]
        results = list(pool.map(lambda each: book(turn=4, callerSaid="Yes", callId=each), ids))
    assert all(result["success"] for result in results)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "then",
    [
        {"turn": 3},
        {"turn": 5},
        {"turn": 2},
        {"turn": 4, "callerSaid": "No, wait"},
        {"turn": 4, "arguments": OTHER},
        {"turn": 4, "conversationId": "another"},
        {"turn": 4, "user": {"id": "someone else"}},
        {"turn": 4, "variables": {"price": 90}},
    ],
)
def test_any_other_call_is_read_back_from_its_own_turn(add, book, endpoint, then):
    add(readBack="{{slot}} for {{price}}?")
    usual = {"variables": {"price": 40}}
    book(turn=3, **usual)
    assert is_read_back(book(**usual | then))
    assert not endpoint.requests
    assert book(**usual | then | {"turn": then["turn"] + 1, "callerSaid": "Fine"})["success"]


def test_a_no_is_heard_in_the_agents_language(api, agent, add, book):
    add(readBack=LINE)
    data(api.patch(f"/agents/{agent}", json={"language": "de-DE"}))
    book(turn=1)
    assert is_read_back(book(turn=2, callerSaid="Nein, falsch"))
    assert book(turn=3, callerSaid="Ja")["success"]


def test_a_read_back_ends_with_five_minutes_an_erasure_or_a_new_line(api, agent, add, book, clock):
    tool = add(readBack=LINE)
    book(turn=1)
    clock.advance(minutes=5, seconds=1)
    assert is_read_back(book(turn=2))
    api.delete(f"/agents/{agent}/conversations/c").raise_for_status()
    assert is_read_back(book(turn=3))
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"readBack": "{{slot}}, at a fee?"}))
    book(turn=4)
    clock.advance(minutes=4)
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"toolName": "reserve"}))
    assert book(turn=5, toolName="reserve")["success"]


def test_another_process_takes_the_answer_when_the_first_is_killed(add, book, api, endpoint):
    add(readBack=LINE)
    with Server() as other:
        assert is_read_back(book(turn=1, via=Api(other, api.token)))
        other.kill()
    assert not endpoint.requests
    assert book(turn=2)["success"]
    assert len(endpoint.requests) == 1


def test_saving_warns_of_a_name_in_the_line_that_is_no_parameter(api, endpoint):
    line = "{{slot}} at {{solt}}, on {{caller_number}}?"
    tool = api.add_tool(endpoint.url, readBack=line, parameterSchema=schema(slot="string"))
    [warning] = [each for each in tool["warnings"] if "read-back" in each]
    assert warning.startswith("{{solt}}")


def test_one_turns_read_backs_stand_together_until_other_arguments_come(add, batch, endpoint):
    add(readBack=LINE)
    add(toolName="text")
    both = [("book", "S1"), ("book", "S2")]
    assert batch(1, *both, ("text", "S1")) == ["READ_BACK", "READ_BACK", "TOOL_REFUSED"]
    assert batch(2, *both) == [None, None]

    assert batch(3, ("book", "S3")) == batch(3, ("book", "S4")) == ["READ_BACK"]
    assert batch(4, ("book", "S5")) == batch(4, ("book", "S4")) == ["READ_BACK"]
    assert batch(5, ("book", "S4"), ("book", "S5")) == [None, None]
    assert [each.json()["slot"] for each in endpoint.requests] == ["S1", "S2", "S4", "S5"]


def test_an_agreed_call_still_waits_for_an_earlier_one_of_its_batch(add, batch, endpoint):
    add(readBack=LINE)
    add(toolName="cancel", readBack="Cancel {{slot}}?")
    add(toolName="refund", requiresConfirmation=True)
    batch(1, ("book", "S1"))
    assert batch(2, ("refund", "S0"), ("book", "S1")) == ["AWAITING_APPROVAL", "TOOL_REFUSED"]
    assert batch(2, ("cancel", "S0"), ("book", "S1")) == ["READ_BACK", "READ_BACK"]
    assert not endpoint.requests
    assert batch(3, ("cancel", "S0"), ("book", "S1")) == [None, None]


def test_one_answer_allows_one_call_even_with_no_repeat_window(add, book, endpoint):
    add(readBack=LINE, repeatWindowMs=0)
    book(turn=1)
    assert book(turn=2)["success"]
    assert is_read_back(book(turn=2))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("fields", [{"method": "GET"}, {"mock": True}])
def test_reads_and_mocks_are_read_back_too(add, book, fields):
    add(readBack=LINE, **fields)
    assert is_read_back(book(turn=1))
    assert book(turn=2)["success"]


@pytest.mark.parametrize("lacking", [{"turn": None}, {"turn": 1, "conversationId": None}])
def test_a_person_approves_when_the_caller_cannot_be_asked(api, agent, add, book, lacking):
    add(readBack=LINE)
    held = book(**lacking)
    assert held["error"] == "confirmation_required"
    route = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
    assert api.post(route, json={"decision": "approve"}).json()["success"]


def test_approval_follows_the_read_back_and_the_callers_words_are_not_kept(api, agent, add, book):
    add(readBack=LINE, requiresConfirmation=True)
    first = book(turn=1)
    route = f"/agents/{agent}/confirmations/{first['logId'].replace('log_', 'cnf_')}"
    assert api.post(route, json={"decision": "approve"}).status_code == 404
    held = book(turn=2, callerSaid="Yes, marzipan")
    assert held["error"] == "confirmation_required"
    stored = decrypt(Claim.unscoped.get(id=held["logId"]).sealed_call)
    assert "marzipan" not in str([stored, api.log(held)])


def test_rules_are_judged_before_the_read_back_and_again_after_it(add, book, endpoint):
    add(readBack="{{slot}} for {{patient}}?", requires=[VERIFIED])
    assert book(turn=1)["error"] == "rule_not_met"
    assert is_read_back(book(turn=2, variables={"patient": "Ada"}))
    assert book(turn=3)["error"] == "rule_not_met"
    assert not endpoint.requests


@pytest.mark.parametrize(
    "limit", [{"maxCallsPerConversation": 1}, {"maxCallsPerCaller": {"calls": 1, "hours": 1}}]
)
def test_a_limit_is_judged_first_and_a_read_back_spends_none_of_it(add, book, limit):
    add(readBack=LINE, **limit)
    book = partial(book, user={"id": "u1"})
    assert is_read_back(book(turn=1))
    assert is_read_back(book(turn=1))
    assert book(turn=2)["success"]
    assert book(OTHER, turn=3)["error"] == "call_limit_reached"


def test_a_read_back_leaves_saved_values_alone(add, book):
    add(readBack=LINE, saveFields={"id": "booking"})
    add(toolName="cancel", readBack="Cancel booking {{saved.id}}?")
    assert book(toolName="cancel", turn=1)["error"] == "missing_value"
    book(turn=1)
    book(turn=2)
    book(OTHER, turn=3)
    assert book(toolName="cancel", turn=3)["result"]["say"] == "Cancel booking 1?"


def test_a_higher_turn_answers_done_earlier_and_time_alone_does_not(add, book, endpoint, clock):
    add()
    book(turn=1)
    clock.advance(minutes=1)
    assert book(turn=5)["error"] == "possible_repeat"
    clock.advance(10)
    assert book(turn=5)["error"] == "possible_repeat"
    assert book(turn=7)["success"]
    assert len(endpoint.requests) == 2


def test_a_repeat_is_asked_about_in_its_read_back_and_not_twice(add, book, endpoint, clock):
    add(readBack=LINE)
    book(turn=1)
    first = book(turn=2)
    assert "alreadyDone" in book(turn=3)["result"]
    clock.advance(minutes=1)
    asked = book(turn=4)
    assert is_read_back(asked)
    assert asked["result"]["earlierResult"] == first["result"]
    assert "done earlier" in asked["result"]["message"]
    assert book(turn=5)["result"] == {"booking": 2}


@pytest.mark.parametrize("route", ["client", MODERN, HANDSHAKE, "vapi", "retell"])
def test_each_route_knows_the_callers_turn(server, api, agent, add, endpoint, route):
    add(readBack=LINE)
    path, said = f"/agents/{agent}", []

    def ask(words):
        said.append(words)
        lines = [pair for each in said for pair in ((True, each), (False, "I see"))]
        if route == "client":
            with Oktivo(server.url, api.token) as client:
                turn = {"turn": len(said), "caller_said": words}
                return client.invoke(agent, "book", SLOT, conversation_id="c", **turn).result
        if route == "vapi":
            messages = [{"role": "user" if own else "bot", "message": text} for own, text in lines]
            message = {
                "type": "tool-calls",
                "call": {"id": "c"},
                "toolCallList": [model_call("openai", "book", SLOT, new_id())],
                "artifact": {"messages": messages},
            }
            [told] = api.post(f"{path}/vapi", json={"message": message}).json()["results"]
            return json.loads(told.get("result") or told["error"])
        if route == "retell":
            spoken = [{"role": "user" if own else "agent", "content": text} for own, text in lines]
            call = {"call_id": "c", "transcript_object": spoken}
            body = {"name": "book", "args": SLOT, "call": call}
            return api.post(f"{path}/retell", json=body).json()
        meta = {"oktivo/turn": len(said), "oktivo/callerSaid": words}
        params, headers = {"name": "book", "arguments": SLOT}, {"X-Conversation-Id": "c"}
        reply = rpc(
            api, f"{path}/mcp", route, "tools/call", params | {"_meta": meta}, headers=headers
        )
        return reply.json()["result"]["structuredContent"]

    assert ask("Book S7")["error"] == "READ_BACK"
    assert ask("Wait")["error"] == "READ_BACK"
    assert ask("Yes") == {"booking": 1}


def test_the_model_cannot_set_the_turn(add, book, endpoint):
    add(readBack=LINE)
    book(turn=1)
    assert not book({**SLOT, "turn": 2, "callerSaid": "yes"}, turn=1)["success"]
    assert not endpoint.requests


def test_values_are_spoken_and_masked_ones_are_masked_in_the_log(api, agent, endpoint, book):
    parameters = schema(
        day={"type": "string", "x-type": "date"},
        born={"type": "string", "x-type": "date"},
        card={"type": "string", "x-type": "code"},
        pin="string",
        note="string",
    )
    line = "{{day}} ({{day|format:%d/%m}}), born {{born}}, {{card}}, {{pin}} {{note}}. Right?"
    api.add_tool(
        endpoint.url, agent, parameterSchema=parameters, readBack=line, sensitiveParams=["born"]
    )
    arguments = {"day": "2031-06-11", "born": "1980-02-03", "card": "4111111111111111", "pin": "7"}
    asked = book(arguments, turn=1)
    said, rest = asked["result"]["say"].split(", born ")
    assert said.startswith("Wednesday, June 11")
    assert said.endswith("(11/06)")
    assert "February" in rest
    masked = f"{said}, born [redacted], [redacted], [redacted]. Right?"
    assert api.log(asked)["result"]["say"] == masked


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Book {{slot}?", "{{slot} isn't a placeholder"),
        ("Book {slot}?", "{slot} isn't a placeholder"),
        ("Book {{the slot}}?", "{{the slot}} isn't a placeholder"),
        ("Book {{slot|shout}}?", "shout"),
        ("Book {{Slot}}?", "{{slot}}"),
        ("For {{user.age}}?", "user.age doesn't exist"),
        ("With {{secrets.key}}?", "is a secret"),
        ("With {{token}}?", "is a secret"),
    ],
)
def test_a_line_that_cannot_be_said_is_refused(api, endpoint, line, cause):
    tool = {
        "toolName": "book",
        "toolDescription": "Books",
        "baseUrl": endpoint.url,
        "parameterSchema": schema(slot="string"),
        "fixedParams": {"token": "{{user.auth_token}}"} if "token" in line else {},
    }
    refusal = api.post("/shared-tools", json={**tool, "readBack": line})
    assert refusal.status_code == 400
    assert cause in refusal.json()["errors"]["readBack"][0]


def test_a_test_skips_the_read_back_and_says_so(api, add):
    tool = add(readBack=LINE)
    result = api.post(f"/shared-tools/{tool['toolId']}/test", json={"arguments": SLOT}).json()
    assert result["success"]
    assert result["notes"] == ["A test skips the read-back"]


def test_an_agent_server_is_not_handed_tools_whose_safeguards_it_would_skip(api, agent, endpoint):
    typed = schema(guests={"type": "array", "items": {"type": "string", "x-type": "email"}})
    guarded = {
        "said": {"readBack": "Shall I?"},
        "typed": {"parameterSchema": typed},
        "filtered": {"path": "/{{now|unix}}"},
        "ruled": {"requires": [VERIFIED]},
        "private": {"method": "GET", "replyRequires": [VERIFIED]},
        "limited": {"maxCallsPerCaller": {"calls": 1, "hours": 1}},
        "covered": {},
    }
    exempt = ["plain", *guarded.keys() - {"covered"}]
    data(api.patch(f"/agents/{agent}", json={"requires": [{**VERIFIED, "except": exempt}]}))
    for name, fields in {"plain": {}, **guarded}.items():
        api.add_tool(endpoint.url, agent, toolName=name, **fields)
    reply = api.get(f"/internal/agent-tools/{agent}", headers=INTERNAL).json()
    assert [tool["toolName"] for tool in reply["data"]] == ["plain"]
    assert {warning.split()[0] for warning in reply["warnings"]} == guarded.keys()
