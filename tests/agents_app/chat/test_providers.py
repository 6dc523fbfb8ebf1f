"""What each provider's real SDK sends, and what becomes of its replies and failures."""

import json

import pytest

from tests.support.endpoint import Answer
from tests.support.model import KEY, PROVIDERS, call
from tests.support.tenants import data, schema

each_provider = pytest.mark.parametrize("provider", PROVIDERS)
SLOT = schema("slot", slot="string", note="string")
KEY_HEADERS = {
    "openai": ("Authorization", f"Bearer {KEY}"),
    "anthropic": ("x-api-key", KEY),
    "gemini": ("x-goog-api-key", KEY),
}


def sent_schema(provider, body):
    tool = body["tools"][0]
    if provider == "gemini":
        declared = tool["functionDeclarations"][0]
        return declared.get("parametersJsonSchema") or declared["parameters_json_schema"]
    return tool["input_schema"] if provider == "anthropic" else tool["function"]["parameters"]


def sent_result(provider, body):
    if provider == "gemini":
        asked, answered = (content["parts"][-1] for content in body["contents"][-2:])
        assert asked["thoughtSignature"] == "c2lnbmVk"
        return answered["functionResponse"]["response"]
    last = body["messages"][-1]
    if provider == "openai":
        assert last["tool_call_id"] == "call_0"
        return json.loads(last["content"])
    assert last["content"][0]["tool_use_id"] == "toolu_0"
    return json.loads(last["content"][0]["content"][0]["text"])


@each_provider
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_model_calls_a_tool_and_gets_its_result(
    api, chat, model, endpoint, provider, is_streamed
):
    tool = api.add_tool(
        endpoint.url, chat.agent, parameterSchema=SLOT, messages={"start": "One moment"}
    )
    endpoint.reply({"booking": 12345678901234567890123})
    model.will(call("book", {"slot": "S7"}, "Let me see."), "You are booked 🎉")

    if is_streamed:
        *events, reply = chat.stream("Book S7", temperature=0.25)
        assert "".join(e["text"] for e in events if e["type"] == "text") == reply["text"]
        started, ended = (e for e in events if e["type"] != "text")
        assert (started["arguments"], started["start"]) == ({"slot": "S7"}, "One moment")
        assert (ended["id"], ended["outcome"], ended["mock"]) == (started["id"], "succeeded", False)
        assert api.log(ended)["source"] == "chat"
    else:
        reply = chat.say("Book S7", temperature=0.25)

    assert reply["text"] == "Let me see.\n\nYou are booked 🎉"
    assert [each.json() for each in endpoint.requests] == [{"slot": "S7"}]
    first, second = model.requests
    header, key = KEY_HEADERS[provider]
    assert first.headers[header] == key
    assert all(part in first.body for part in (b"Be brief.", b"Book S7", b"0.25"))
    assert sent_schema(provider, first.json()) == tool["parameterSchema"]
    assert sent_result(provider, second.json()) == {"booking": 12345678901234567890123}


@each_provider
def test_a_strict_tool_keeps_its_options_optional(api, chat, model, endpoint, provider):
    api.add_tool(endpoint.url, chat.agent, parameterSchema=SLOT, strict=True)
    chat.say("Hello")
    sent = sent_schema(provider, model.last)
    if provider == "openai":
        assert model.last["tools"][0]["function"]["strict"] is True
        assert sent["required"] == ["slot", "note"]
        assert "null" in json.dumps(sent["properties"]["note"])
    else:
        assert sent["required"] == ["slot"]


@each_provider
def test_a_providers_error_is_told_once_without_the_key(chat, model):
    model.will(Answer({"error": {"message": f"Slow down, {KEY}"}}, status=429), "Hello again")
    failed = chat.post("First words")
    assert failed.status_code == 502
    assert failed.json()["message"].endswith("answered HTTP 429: Slow down, [redacted]")
    assert failed.json()["conversationId"] == "c1"
    assert len(model.requests) == 1

    assert chat.say("Are you there?")["text"] == "Hello again"
    assert b"First words" in model.requests[-1].body


@each_provider
@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (Answer(drop=True), "The connection closed"),
        (Answer(body="<html>Bad gateway</html>", status=502), "HTTP 502"),
        (Answer(body="<html>Welcome</html>", headers={"Content-Type": "text/html"}), "model"),
    ],
)
def test_a_broken_provider_ends_a_stream_with_an_error(chat, model, answer, told):
    model.will(answer)
    error, done = chat.stream("Hello")
    assert (error["type"], done["type"]) == ("error", "done")
    assert told in error["message"]
    assert "<html>" not in error["message"]
    assert len(model.requests) == 1
    assert chat.say("Hello?")["text"] == "Done."


def test_a_key_goes_where_its_connection_says(api, chat, model):
    connection = data(api.get(f"/agents/{chat.agent}"))["model"]["connectionId"]
    auth = {"type": "api_key", "headerName": "api-key", "token": "another-key-0123"}
    data(api.patch(f"/connections/{connection}", json={"auth": auth}))
    chat.say("Hello")
    assert model.requests[-1].headers["api-key"] == "another-key-0123"


@each_provider
def test_nothing_of_the_operators_reaches_a_server_with_no_key(api, chat, model, elsewhere):
    data(api.patch(f"/agents/{chat.agent}", json={"model": {"connectionId": None}}))
    assert chat.say("Hello")["text"] == "Done."
    [sent] = model.requests
    assert "operators" not in f"{sent.target}{sent.headers}"
    assert not elsewhere.requests


def test_a_conversation_goes_on_under_another_provider(api, chat, model, endpoint):
    api.add_tool(endpoint.url, chat.agent, parameterSchema=SLOT)
    for provider in ("openai", "gemini", "anthropic", "openai"):
        data(api.patch(f"/agents/{chat.agent}", json={"model": model.fields(api, provider)}))
        model.will(call("book", {"slot": f"at {provider}"}))
        assert chat.say("Book")["text"] == "Done."
        assert b"at openai" in model.requests[-1].body


def test_malformed_arguments_and_text_leave_a_conversation_that_goes_on(api, chat, model, endpoint):
    api.add_tool(endpoint.url, chat.agent, parameterSchema=SLOT)
    model.will(call("book", '{"slot": "S'), "Half \ud83d, and \0")
    assert chat.stream("Book")[-1]["text"] == "Half ?, and \0"
    assert sent_result("openai", model.last)["error"] == "INVALID_ARGUMENTS"
    assert (chat.say("Hello")["text"], endpoint.requests) == ("Done.", [])


def test_a_model_that_redirects_is_not_followed(chat, model, elsewhere):
    model.will(Answer(status=307, headers={"Location": elsewhere.url}))
    assert "307" in chat.post("Hello").json()["message"]
    assert not elsewhere.requests


@each_provider
def test_a_rule_at_the_root_reaches_the_model_as_words(api, chat, model, endpoint, provider):
    either = {"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}
    parameters = schema(phone="string", email="string") | either
    api.add_tool(endpoint.url, chat.agent, parameterSchema=parameters)
    chat.say("Hello")
    assert "anyOf" not in sent_schema(provider, model.last)
    assert b"Give at least one of these: phone; email." in model.requests[-1].body


@pytest.mark.parametrize(("provider", "key"), [("gemini", "_ref"), ("openai", "$ref")])
def test_only_gemini_gets_a_ref_key_renamed(api, chat, model, endpoint, provider, key):
    api.add_tool(endpoint.url, chat.agent)
    endpoint.reply({"owner": {"$ref": "/users/7"}})
    model.will(call("book"))
    chat.say("Book")
    assert sent_result(provider, model.last) == {"owner": {key: "/users/7"}}
