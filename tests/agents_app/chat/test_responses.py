"""Chat through OpenAI's Responses API."""

import json

import pytest

from oktivo.core.agent import PROVIDER_URLS
from tests.support.chat import Chat
from tests.support.endpoint import Answer
from tests.support.model import streamed
from tests.support.tenants import schema

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"}
CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "c1",
    "name": "book",
    "arguments": '{"slot": "S7"}',
}
TEXT = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": "Booked.", "annotations": []}],
}


def reply(*items, is_whole=True):
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.6"}
    begun = {**whole, "status": "in_progress", "output": []}
    whole |= {"status": "completed", "output": items}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", **place, "item": item})
        if item is TEXT:
            piece = {"content_index": 0, "delta": "Booked.", "logprobs": []}
            events.append({"type": "response.output_text.delta", **place, **piece})
        events.append({"type": "response.output_item.done", **place, "item": item})
    events += [{"type": "response.completed", "response": whole}] * is_whole
    return lambda request: streamed(events) if request.get("stream") else Answer(whole)


@pytest.fixture
def chat(api, model, endpoint):
    fields = {**model.fields(api), "name": "gpt-5.6", "baseUrl": f"{model.url}/v1/responses"}
    agent = api.add_agent(model={**fields, "temperature": 0.3})
    api.add_tool(endpoint.url, agent, parameterSchema=schema("slot", slot="string", note="string"))
    return Chat(api, agent)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (PROVIDER_URLS["openai"], True),
        ("https://eu.api.openai.com/v1/chat/completions", True),
        ("https://models.example.com/openai/v1/responses", True),
        ("https://models.example.com/v1", False),
        ("https://api.openai.com.example.com/v1", False),
    ],
)
def test_openais_own_host_is_asked_through_responses(url, expected):
    from agents_app.chat.sdks import speaks_responses  # Too slow for every worker to import.

    assert speaks_responses(url) is expected


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_reasoning_model_calls_a_tool_and_nothing_is_stored(chat, model, endpoint, is_streamed):
    model.will(reply(THOUGHT, CALL), reply(TEXT))
    done = chat.stream("Book S7")[-1] if is_streamed else chat.say("Book S7")

    assert done["text"] == "Booked."
    assert [request.json() for request in endpoint.requests] == [{"slot": "S7"}]
    assert {request.target for request in model.requests} == {"/v1/responses"}
    sent = model.last
    assert (sent["store"], "temperature" in sent) == (False, False)
    [tool] = sent["tools"]
    assert (tool["strict"], tool["parameters"]["required"]) == (False, ["slot"])
    thought, _, output = sent["input"][-3:]
    assert thought["encrypted_content"] == "c2lnbmVk"
    assert (output["call_id"], json.loads(output["output"])) == ("c1", {"ok": True})


def test_a_call_in_a_stream_that_just_stops_is_not_run(chat, model, endpoint):
    model.will(reply(CALL, is_whole=False))
    assert [event["type"] for event in chat.stream("Book S7")] == ["error", "done"]
    assert endpoint.requests == []


def test_every_message_says_its_type(chat, model):
    model.will(reply(TEXT), reply(TEXT))
    for words in ("Hello", "Again"):
        chat.say(words)
    sent = [(item["type"], item["role"]) for item in model.last["input"]]
    assert sent == [("message", "user"), ("message", "assistant"), ("message", "user")]
