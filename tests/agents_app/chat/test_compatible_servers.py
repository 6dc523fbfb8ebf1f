"""Servers that speak a provider's format loosely."""

import pytest

from tests.support.endpoint import Answer
from tests.support.model import streamed
from tests.support.tenants import schema

S7, S8 = {"slot": "S7"}, {"slot": "S8"}


@pytest.fixture(autouse=True)
def book(api, chat, endpoint):
    api.add_tool(endpoint.url, chat.agent, parameterSchema=schema(slot="string"))


def piece(arguments, name="book", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def chunks(*pieces, finish="tool_calls"):
    calls = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in pieces]
    return [*calls, {"choices": [{"delta": {}, "finish_reason": finish}]}]


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai", {"choices": [{"message": {"tool_calls": [piece(S7), piece(None)]}}]}),
        (
            "anthropic",
            {
                "content": [
                    {"type": "tool_use", "name": "book", "input": S7},
                    {"type": "tool_use", "name": "book"},
                ]
            },
        ),
    ],
)
def test_a_bare_whole_reply_serves_streamed_or_not(chat, model, endpoint, reply, is_streamed):
    model.will(Answer({**reply, "usage": {"total_tokens": 1}}))
    done = chat.stream("Book")[-1] if is_streamed else chat.say("Book")
    assert done["text"] == "Done."
    assert [each.json() for each in endpoint.requests] == [S7, {}]


@pytest.mark.parametrize(
    ("pieces", "booked"),
    [
        ([piece(S7), piece(S8)], [S7, S8]),
        ([piece(S7, index=0, id="a"), piece(S8, index=0, id="b")], [S7, S8]),
        ([piece("", index=0), piece('{"slot":', index=0), piece('"S7"}', index=0)], [S7]),
        ([piece("", id="a"), piece('{"slot": "S7"}', None), piece(S7, id="a")], [S7]),
        ([piece("", index=0), piece(S8, index=1), piece(S7, None, index=0)], [S7, S8]),
    ],
)
def test_streamed_calls_are_told_apart_and_none_is_doubled(chat, model, endpoint, pieces, booked):
    model.will(streamed(chunks(*pieces)))
    assert chat.stream("Book")[-1]["text"] == "Done."
    assert [each.json() for each in endpoint.requests] == booked


@pytest.mark.parametrize(
    ("provider", "events"),
    [
        ("openai", chunks(piece("", index=0), finish=None)),
        ("openai", [{"choices": [{"delta": {"content": "Tool: book\nTool-Args: S"}}]}]),
        (
            "anthropic",
            [
                {"type": "message_start", "message": {}},
                {
                    "type": "content_block_start",
                    "index": 0,
                    "content_block": {"type": "tool_use", "name": "book"},
                },
            ],
        ),
    ],
)
def test_a_call_that_is_cut_off_is_not_run(chat, model, endpoint, events):
    model.will(streamed(events))
    assert "cut off" in chat.stream("Book")[0]["message"]
    assert (chat.say("Hello?")["text"], endpoint.requests) == ("Done.", [])


def test_an_error_under_a_200_is_quoted(chat, model):
    model.otherwise = Answer({"error": {"message": "No credit left"}})
    assert chat.post("Hello").json()["message"].endswith(": No credit left")
    assert chat.stream("Hello")[0]["message"].endswith(": No credit left")
