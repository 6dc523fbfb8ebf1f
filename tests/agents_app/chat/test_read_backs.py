"""Chat counts the user's turns itself."""

import pytest

from agents_app.chat.history import MAX_HISTORY_BYTES
from tests.support.model import call
from tests.support.tenants import schema

BOOK = call("book", {"slot": "S7"})


@pytest.fixture(autouse=True)
def tool(api, chat, endpoint):
    api.add_tool(
        endpoint.url, chat.agent, parameterSchema=schema(slot="string"), readBack="Book {{slot}}?"
    )


def test_a_call_runs_only_after_the_user_has_answered_without_a_no(chat, model, endpoint):
    model.will(BOOK, BOOK, "Book S7?", BOOK, "Book S7?", BOOK, "Book S7?", BOOK, "Booked.")
    for message in ("Book S7", "No, wait", "__era_decline__"):
        assert chat.say(message)["confirmation"] is None
        assert not endpoint.requests
    assert chat.say("Yes")["text"] == "Booked."
    assert len(endpoint.requests) == 1


def test_a_message_is_no_answer_if_the_model_said_nothing(chat, model, endpoint):
    model.will(BOOK, "", BOOK, "Book S7?")
    chat.say("Book S7")
    chat.say("Hello?")
    assert not endpoint.requests


def test_turns_are_still_counted_once_the_history_is_trimmed(chat, model, endpoint):
    long = "x" * (MAX_HISTORY_BYTES * 2 // 5)
    model.will("Go on", "Go on", BOOK, "Book S7?", BOOK, "Booked.")
    for _ in range(4):
        chat.say(long)
    assert len(model.last["messages"]) < 9
    assert len(endpoint.requests) == 1
