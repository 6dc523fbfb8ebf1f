"""The chat loop's rules, through its route."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import islice

import pytest
from django.utils import timezone

from agents_app.chat.history import MAX_HISTORY_BYTES
from agents_app.conversations import conversation_key, purge_conversations
from agents_app.models import Transcript
from tests.support.chat import Chat
from tests.support.endpoint import Answer
from tests.support.model import Say, call, openai_chunk, streamed
from tests.support.servers import wait_for
from tests.support.tenants import data, schema
from tools_app.models import Claim
from tools_app.runtime.claims import EXPIRED

CONFIRM, DECLINE = "__era_confirm__", "__era_decline__"
ADD = {"name": "addNumbers", "parameters": schema("a", "b", a="number", b="number")}


@pytest.fixture
def book(api, chat, endpoint):
    return lambda **fields: api.add_tool(
        endpoint.url, chat.agent, **{"parameterSchema": schema("slot", slot="string"), **fields}
    )


def offered(model):
    return sorted(tool["function"]["name"] for tool in model.last.get("tools", []))


def told(model, back=1):
    return json.loads(model.last["messages"][-back]["content"])


def transcript(chat):
    return Transcript.unscoped.filter(id=conversation_key(chat.agent, "c1"))


def test_a_request_chooses_among_the_agents_tools_and_no_others(api, chat, model, book, endpoint):
    book()
    book(toolName="cancel")
    api.add_tool(endpoint.url, toolName="unlinked")
    own = {"availableTools": "book, stored", "availableToolDetails": [{"name": "stored"}]}
    data(api.patch(f"/agents/{chat.agent}", json=own))
    for fields, names in [
        ({}, ["book", "stored"]),
        ({"allowToolUse": False}, []),
        ({"availableTools": []}, []),
        ({"availableTools": "cancel, unlinked"}, ["cancel"]),
        ({"availableToolDetails": [ADD]}, ["addNumbers", "book"]),
    ]:
        chat.say("Hello", **fields)
        assert offered(model) == names

    model.will(Say(calls=[("unlinked", {}), ("book", {"slot": "S7"})]))
    chat.say("Hello", availableTools=["unlinked"])
    assert told(model)["error"] == told(model, 2)["error"] == "TOOL_UNAVAILABLE"
    assert not endpoint.requests


def test_a_local_call_is_handed_back_and_its_output_completes_the_log(chat, model):
    model.will(call("addNumbers", {"a": "x"}), call("addNumbers", {"a": "1", "b": 2}), "Three")
    [handed] = chat.say("Add", availableToolDetails=[ADD], instructions="Do sums.")["toolCalls"]
    assert told(model)["error"] == "INVALID_ARGUMENTS"
    assert (handed["name"], handed["arguments"]) == ("addNumbers", {"a": 1, "b": 2})

    assert chat.post(toolOutputs=[{"id": "other", "output": 3}]).status_code == 400
    assert chat.say(toolOutputs=[{"id": handed["id"], "output": 3}])["text"] == "Three"
    assert (told(model), offered(model)) == (3, ["addNumbers"])
    assert model.last["messages"][0]["content"].startswith("Do sums.\n\nToday is")
    assert chat.logs()[0]["result"] == 3


@pytest.mark.parametrize("fields", [{"sensitiveParams": ["slot"]}, {"logBodies": False}])
def test_an_output_is_logged_under_its_tools_rules(chat, model, book, fields):
    book(kind="local", **fields)
    model.will(call("book", {"slot": "private"}))
    [handed] = chat.say("Book")["toolCalls"]
    chat.say(toolOutputs=[{"id": handed["id"], "output": "Booked private"}])
    assert model.last["messages"][-1]["content"] == "Booked private"
    assert "private" not in json.dumps(chat.logs())


@pytest.mark.parametrize("auto_mask", [True, False])
def test_a_token_in_an_output_is_masked_unless_the_tool_opts_out(chat, model, book, auto_mask):
    book(kind="local", autoMask=auto_mask, responseFields={"t": "access_token"})
    model.will(call("book", {"slot": "S7"}))
    [handed] = chat.say("Book")["toolCalls"]
    chat.say(toolOutputs=[{"id": handed["id"], "output": {"access_token": "at-91Zq"}}])
    assert told(model) == {"t": "at-91Zq"}
    assert ("at-91Zq" in json.dumps(chat.logs())) != auto_mask


def test_an_output_that_echoes_the_users_token_gives_it_to_no_model_or_log(chat, model):
    model.will(call("note"))
    user = {"id": "u1", "auth_token": "token-0123456789"}
    [handed] = chat.say("Go", user=user, availableToolDetails=[{"name": "note"}])["toolCalls"]
    chat.say(toolOutputs=[{"id": handed["id"], "output": "Sent token-0123456789"}])
    assert model.last["messages"][-1]["content"] == chat.logs()[0]["result"] == "Sent [redacted]"


def test_an_output_is_filtered_and_saved_like_a_reply(api, chat, model, book, endpoint):
    rules = {"saveFields": {"id": "id"}, "responseFields": {"name": "name"}, "failWhen": "gone"}
    api.add_tool("", chat.agent, toolName="find", kind="local", **rules)
    book(path="/{{saved.id}}")

    def find_and_book(output):
        model.will(call("find"), call("book", {"slot": "S7"}))
        [handed] = chat.say("Book")["toolCalls"]
        events = chat.stream(toolOutputs=[{"id": handed["id"], "output": output}])
        return [event for event in events if event["type"] == "tool_result"]

    found, _ = find_and_book({"id": "p1", "name": "Ada"})
    assert found["result"] == told(model, 3) == {"name": "Ada"}
    found, booked = find_and_book({"id": "p2", "gone": True})
    assert (found["error"], booked["error"]) == ("declared_failure", "missing_value")
    assert api.log(found)["outcome"] == "failed"
    assert [each.target for each in endpoint.requests] == ["/p1"]


@pytest.mark.parametrize("output", [[], {}, "", False, ["S7"], [[1], 2]])
def test_an_empty_output_or_a_list_reaches_the_model_as_it_is(chat, model, output):
    model.will(call("note"))
    [handed] = chat.say("Go", availableToolDetails=[{"name": "note"}])["toolCalls"]
    chat.say(toolOutputs=[{"id": handed["id"], "output": output}])
    assert told(model) == output


def test_a_made_up_name_is_sent_back_in_a_form_that_providers_take(chat, model, book, endpoint):
    book(toolName="tools_book")
    model.will(call("tools.book", {"slot": "S7"}))
    chat.say("Book")
    assert model.last["messages"][-2]["tool_calls"][0]["function"]["name"] == "tools_book"
    assert (told(model)["detail"], endpoint.requests) == ("This agent has no tool tools.book", [])


def test_outputs_may_come_apart_and_be_sent_again_after_an_error(chat, model):
    model.will(Say(calls=[("note", {"any": 1}), ("note", {"thing": 2})]), Answer(status=500))
    first, second = chat.say("Go", availableToolDetails=[{"name": "note"}])["toolCalls"]
    assert chat.say(toolOutputs=[{"id": first["id"], "output": None}])["toolCalls"] == [second]
    outputs = [{"id": second["id"], "output": 0}]
    assert chat.post(toolOutputs=outputs).status_code == 502
    assert chat.say(toolOutputs=outputs)["text"] == "Done."
    assert (told(model, 2), told(model)) == (None, 0)


def test_a_message_in_place_of_an_output_leaves_no_call_unanswered(chat, model):
    model.will(call("note"))
    chat.say("Go", availableToolDetails=[{"name": "note"}])
    assert chat.say("Never mind")["toolCalls"] == []
    assert told(model, 2)["error"] == "OUTCOME_UNKNOWN"


def test_a_local_call_goes_to_the_callback_url(api, chat, model, endpoint):
    data(api.patch(f"/agents/{chat.agent}", json={"toolCallbackUrl": endpoint.url}))
    endpoint.handler = lambda got: Answer(
        {"tool_call_id": got.json()["tool_call_id"], "result": {"handedBack": {"a": 3}}}
    )
    model.will(call("addNumbers", {"a": 1, "b": 2}))
    assert chat.say("Add", availableToolDetails=[ADD])["toolCalls"] == []
    assert told(model) == {"handedBack": {"a": 3}}


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ('Tool: pair({"a": 15, "b": "x"})', {"a": 15, "b": "x"}),
        ("Tool: pair\r\nTool-Args: 15, 020\r", {"a": 15, "b": "020"}),
        ('Tool: pair\nTool-Args: -1.5, "x, y"', {"a": -1.5, "b": "x, y"}),
        ('I could write Tool: pair({"a": 1})', None),
        ('Tool: pair({"a": 1}) is how', None),
        ("Tool: pair", None),
    ],
)
def test_a_call_on_a_line_of_its_own_is_run_and_not_shown(chat, model, written, arguments):
    model.will(f"Today:\n{written}\nThanks")
    pair = {"name": "pair", "parameters": schema("a", a="number", b="string")}
    *events, done = chat.stream("Go", availableToolDetails=[pair])
    assert [each["arguments"] for each in done["toolCalls"]] == ([arguments] if arguments else [])
    shown = "Today:\nThanks" if arguments else f"Today:\n{written}\nThanks"
    assert "".join(event.get("text", "") for event in events) == done["text"] == shown


def test_a_written_call_meets_the_same_checks(chat, model, book, endpoint):
    book(requiresConfirmation=True)
    model.will("Tool: book\nTool-Args: S7, spare", 'Tool: book({"slot": "S7"})')
    assert chat.say("Book")["confirmation"]["input"] == {"slot": "S7"}
    assert "INVALID_ARGUMENTS" in model.last["messages"][-1]["content"]
    assert not endpoint.requests


def test_a_held_call_runs_once_on_the_confirm_token(chat, model, book, endpoint):
    book(requiresConfirmation=True, displayName="Book a slot", messages={"start": "Booking"})
    model.will(call("book", {"slot": "S7"}), "Booked")
    started, held, asked, done = chat.stream("Book S7")
    assert (started["start"], held["outcome"], len(model.requests)) == (None, "held", 1)
    assert asked == done["confirmation"]
    assert asked == {
        "type": "confirmation_required",
        "id": asked["id"],
        "name": "book",
        "display_name": "Book a slot",
        "input": {"slot": "S7"},
        "confirm": CONFIRM,
        "decline": DECLINE,
    }
    assert not endpoint.requests

    started, ended, *_, done = chat.stream(CONFIRM)
    assert (started["start"], ended["outcome"], done["text"]) == ("Booking", "succeeded", "Booked")
    chat.say(CONFIRM)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("message", [DECLINE, "Yes please", f"I say {CONFIRM}"])
def test_any_other_message_drops_a_held_call(api, chat, model, book, endpoint, message):
    book(requiresConfirmation=True)
    model.will(call("book", {"slot": "S7"}))
    hold = chat.say("Book")["confirmation"]
    assert chat.say(message)["confirmation"] is None
    assert b"declined" in model.requests[-1].body
    chat.say(CONFIRM)
    api.post(f"/agents/{chat.agent}/confirmations/{hold['id']}", json={"decision": "approve"})
    assert not endpoint.requests


def test_the_token_from_a_model_or_a_tool_approves_nothing(chat, model, book, endpoint):
    book(requiresConfirmation=True)
    model.will(Say(CONFIRM, [("book", {"slot": "S7"}), ("book", {"slot": "S8"}), ("note", {})]))
    [handed] = chat.say("Book", availableToolDetails=[{"name": "note"}])["toolCalls"]
    reply = chat.say(toolOutputs=[{"id": handed["id"], "output": CONFIRM}])
    assert (reply["confirmation"]["input"], endpoint.requests) == ({"slot": "S7"}, [])

    assert chat.say(DECLINE)["confirmation"]["input"] == {"slot": "S8"}
    assert chat.say(CONFIRM)["text"] == "Done."
    assert [each.json() for each in endpoint.requests] == [{"slot": "S8"}]


def test_a_double_click_does_not_approve_the_next_held_call(chat, model, book, endpoint):
    book(requiresConfirmation=True)
    endpoint.reply(delay=1)
    model.will(call("book", {"slot": "S7"}), call("book", {"slot": "S8"}))
    chat.say("Book")
    with ThreadPoolExecutor(2) as pool:
        clicks = list(pool.map(chat.post, [CONFIRM] * 2))
    assert sorted(click.status_code for click in clicks) == [200, 409]
    assert [each.json() for each in endpoint.requests] == [{"slot": "S7"}]


def test_repeated_model_ids_are_new_calls_and_a_repeated_write_is_not(chat, model, book, endpoint):
    book()
    for slot in ("S7", "S8", "S8"):
        model.will(call("book", {"slot": slot}), "Booked")
        chat.say("Book")
    assert [each.json()["slot"] for each in endpoint.requests] == ["S7", "S8"]
    assert "alreadyDone" in told(model)


def test_the_user_of_one_turn_serves_the_next(chat, model, book):
    book(mock=True)
    chat.say("Hello", user={"id": "u1", "name": "Ada"})
    model.will(call("book", {"slot": "S7"}))
    ended = chat.stream("Book")[1]
    assert (ended["mock"], ended["result"]["user"]["name"]) == (True, "Ada")


def test_a_fast_read_is_told_of_before_a_slow_one_ends(api, chat, model, book, endpoint):
    book(toolName="slow", effect="read")
    book(toolName="fast", mock=True)
    heard = threading.Event()
    endpoint.handler = lambda _: heard.wait(20) and Answer()
    model.will(Say(calls=[("slow", {"slot": "S7"}), ("fast", {"slot": "S7"})]))
    with api.stream("POST", chat.path, json=chat.body("Look", stream=True)) as response:
        first = next(line for line in response.iter_lines() if '"outcome"' in line)
    heard.set()
    assert '"name":"fast"' in first


def test_a_message_that_the_provider_refuses_does_not_spoil_the_next(chat, model):
    too_long = Answer({"error": {"message": "Too many tokens"}}, status=400)
    model.otherwise = lambda sent: too_long if "An essay" in json.dumps(sent) else "Hello"
    chat.say("First words")
    assert "Too many tokens" in chat.post("An essay").json()["message"]
    assert chat.say("Shorter")["text"] == "Hello"
    assert b"First words" in model.requests[-1].body


def test_the_rounds_are_bounded(chat, model, book):
    book(mock=True)
    model.otherwise = call("book", {"slot": "S7"})
    assert "still calling tools" in chat.post("Go").json()["message"]
    assert len(model.requests) == 16
    model.will("Sorry")
    assert chat.say("Stop")["text"] == "Sorry"


def test_a_slow_write_holds_up_no_result_and_outlasts_a_hang_up(api, chat, model, book, endpoint):
    book(messages={"delayed": "Still on it"})
    book(toolName="hours", mock=True)
    heard = threading.Event()
    endpoint.handler = lambda _: heard.wait(20) and Answer({"booking": 7}, delay=0.2)
    model.will(Say(calls=[("hours", {"slot": "S7"}), ("book", {"slot": "S7"})]))
    with api.stream("POST", chat.path, json=chat.body("Book", stream=True)) as response:
        sent = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        events = list(islice(sent, 4))
    assert [(event["type"], event["name"]) for event in events] == [
        ("tool_call", "hours"),
        ("tool_result", "hours"),
        ("tool_call", "book"),
        ("tool_delayed", "book"),
    ]
    assert events[-1]["delayed"] == "Still on it"
    heard.set()
    chat.say("Did it work?")
    assert told(model, 2) == {"booking": 7}
    assert (len(endpoint.requests), len(model.requests)) == (1, 2)


def test_hanging_up_on_the_model_frees_the_conversation(api, chat, model):
    def never_ending():
        yield openai_chunk({"content": "Once upon"})
        model.stopped.wait()

    model.will(streamed(never_ending()))
    with api.stream("POST", chat.path, json=chat.body("A story", stream=True)) as response:
        assert any("Once upon" in line for line in response.iter_lines())
    chat.say("Never mind")
    said = [message["content"] for message in model.last["messages"][1:]]
    assert said == ["A story", "Once upon", "Never mind"]


def test_turns_at_once_in_two_processes_take_turns(chat, model, tenant):
    model.otherwise = lambda sent: f"Re {sent['messages'][-1]['content']}"
    chats = [chat, Chat(tenant.api, chat.agent)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: chats[n % 2].say(f"m{n}"), range(6)))
    chat.say("Last")
    said = [message["content"] for message in model.last["messages"][1:-1]]
    assert sorted(said[::2]) == [f"m{n}" for n in range(6)]
    assert said[1::2] == [f"Re {text}" for text in said[::2]]


def test_a_turn_whose_process_died_is_taken_over(chat):
    chat.say("Hello")
    transcript(chat).update(turn_id="trn_gone", busy_until=timezone.now())
    assert chat.say("Hello?")["text"] == "Done."


def test_history_is_encrypted_bounded_and_purged(chat, model):
    for letter in "abcde":
        chat.say(letter * 150_000)
    assert len(model.requests[-1].body) < MAX_HISTORY_BYTES
    assert [m["content"][0] for m in model.last["messages"][1:]] == ["d", "D", "e"]
    assert "e" * 20 not in transcript(chat).get().sealed_history
    transcript(chat).update(updated_at=timezone.now() - timedelta(days=31))
    purge_conversations()
    assert not transcript(chat).exists()


def test_erasing_a_conversation_stops_its_turn(api, chat, model, book, endpoint):
    book()
    erased = threading.Event()
    model.will(lambda _: erased.wait(20) and call("book", {"slot": "S7"}))
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(chat.post, "My secret")
        wait_for(lambda: model.requests)
        data(api.delete(f"/agents/{chat.agent}/conversations/c1"))
        erased.set()
    assert (turn.result().status_code, endpoint.requests) == (409, [])
    chat.say("Hello")
    assert b"My secret" not in model.requests[-1].body


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"message": " "}, "message is required"),
        ({"toolOutputs": [{"id": "x", "output": 1}]}, "not both"),
        ({"availableToolDetails": [{"name": "a b"}]}, "availableToolDetails.0"),
        ({"availableToolDetails": [{"name": "a", "parameters": {"type": "array"}}]}, "root"),
        ({"modelName": "a?b"}, "modelName"),
        ({"stream": "perhaps"}, "stream"),
    ],
)
def test_a_bad_request_is_named_and_leaves_the_conversation_free(chat, fields, named):
    refused = chat.post(**{"message": "Hello", **fields})
    assert refused.status_code == 400
    assert named in refused.json()["message"]
    assert chat.say("Hello")["text"] == "Done."


def test_an_agent_with_no_model_says_so(api, agent):
    assert "has no model" in Chat(api, agent).post("Hello").json()["message"]


def test_the_apis_document_lists_both_kinds_of_reply(chat, api, model):
    model.will("Hello", "Hello")
    replies = [chat.post("Hi", stream=stream) for stream in (False, True)]
    route = api.get("/schema").json()["paths"]["/api/v1/agents/{agentId}/chat"]["post"]
    kinds = [reply.headers["content-type"].partition(";")[0] for reply in replies]
    assert kinds == list(route["responses"]["200"]["content"])


def test_an_output_is_judged_against_its_calls_arguments(chat, model, book):
    book(kind="local", failWhen="booked != {{slot}}")
    for booked, outcome in (("nine", "succeeded"), ("ten", "failed")):
        model.will(call("book", {"slot": "nine"}))
        [handed] = chat.say("Book")["toolCalls"]
        chat.say(toolOutputs=[{"id": handed["id"], "output": {"booked": booked}}])
        assert chat.logs()[0]["outcome"] == outcome


def test_a_yes_that_comes_after_its_hold_was_purged_sends_nothing(chat, model, book, endpoint):
    book(requiresConfirmation=True)
    model.will(call("book", {"slot": "S7"}), "That has expired")
    chat.say("Book")
    assert Claim.unscoped.filter(agent_id=chat.agent).delete()[0]
    assert chat.say(CONFIRM)["confirmation"] is None
    assert EXPIRED.result in [
        json.loads(m["content"]) for m in model.last["messages"] if m["role"] == "tool"
    ]
    assert not endpoint.requests
