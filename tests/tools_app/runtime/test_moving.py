"""One write per intention, for a write that replaces the saved value that it uses."""

import threading
from functools import partial

import pytest

from tests.support.endpoint import Answer
from tests.support.servers import wait_for
from tests.support.tenants import schema


class Diary:
    """`find` saves a booking's id. `move` uses it, and saves the new one that the booking gets."""

    def __init__(self, api, agent, endpoint, **move):
        self.api, self.agent, self.booking, self.status, self.moves = api, agent, 1, 200, []
        self.may_answer = threading.Event()
        self.may_answer.set()
        endpoint.handler = self._answer
        add = partial(api.add_tool, endpoint.url, agent, saveFields={"id": "id"})
        add(toolName="find", method="GET")
        add(toolName="move", path="/{{saved.id}}", parameterSchema=schema(slot="string"), **move)
        self.find()

    def find(self):
        self.api.invoke(self.agent, toolName="find", conversationId="c")

    def move(self, slot):
        return self.api.invoke(self.agent, {"slot": slot}, "move", conversationId="c")

    def approve(self, held):
        route = f"/agents/{self.agent}/confirmations/{held['confirmation']['id']}"
        self.api.post(route, json={"decision": "approve"})

    def _answer(self, sent):
        if sent.method == "GET":
            return Answer({"id": self.booking})
        self.moves.append(f"{sent.target} {sent.json()['slot']}")
        self.booking += self.status == 200
        self.may_answer.wait(60)
        return Answer({"id": self.booking}, status=self.status)


@pytest.fixture
def open_diary(api, agent, endpoint):
    return partial(Diary, api, agent, endpoint)


def test_its_repeat_is_not_sent_even_after_a_look_up(open_diary):
    diary = open_diary()
    for slot in ("S7", "S7", "S7", "S8", "S8", "S7"):
        diary.move(slot)
    diary.find()
    assert diary.move("S7")["repeated"]
    assert diary.moves == ["/1 S7", "/2 S8", "/3 S7"]


def test_the_same_move_of_another_booking_is_sent(open_diary):
    diary = open_diary()
    diary.move("S7")
    diary.booking = 50
    diary.find()
    diary.move("S7")
    assert diary.moves == ["/1 S7", "/50 S7"]


def test_an_unknown_one_answers_its_repeat_after_a_look_up(open_diary):
    diary = open_diary()
    diary.move("S7")
    diary.status = 504
    diary.move("S8")
    diary.find()
    assert diary.move("S8")["outcome"] == "unknown"
    assert diary.moves == ["/1 S7", "/2 S8"]


def test_one_that_is_answered_late_answers_its_repeat(open_diary, api, endpoint, clock):
    diary = open_diary()
    clock.advance_on_request(endpoint)
    diary.may_answer.clear()
    first = diary.move("S7")
    diary.may_answer.set()
    wait_for(lambda: api.log(first)["outcome"] == "succeeded")
    assert diary.move("S7")["repeated"]
    assert diary.moves == ["/1 S7"]


def test_a_hold_for_the_old_value_is_not_joined(open_diary):
    diary = open_diary(requiresConfirmation=True)
    diary.move("S8")
    diary.approve(diary.move("S7"))
    assert diary.move("S7")["repeated"]
    diary.approve(diary.move("S8"))
    assert diary.moves == ["/1 S7", "/2 S8"]


def test_with_no_window_it_steps_on(open_diary):
    diary = open_diary(repeatWindowMs=0)
    for _ in range(3):
        diary.move("next")
    assert diary.moves == ["/1 next", "/2 next", "/3 next"]
