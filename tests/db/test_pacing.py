import pytest
from django.db import connection, transaction

from oktivo.db import pacing


class Clocks:
    """The CPU time of this thread and of the others, and this thread's pauses."""

    def __init__(self):
        self.own, self.others, self.pauses = 0.0, 0.0, []
        self.is_swamped = False

    def thread_time(self):
        return self.own

    def process_time(self):
        return self.own + self.others

    def sleep(self, seconds):
        self.pauses.append(seconds)
        self.others += seconds * self.is_swamped

    def work(self, items, *, beside_others):
        for _ in pacing.paced(range(items)):
            self.own += 0.002
            self.others += 0.001 * beside_others


@pytest.fixture
def clocks(monkeypatch):
    monkeypatch.setattr(pacing, "_turn", pacing._Turn())
    monkeypatch.setattr(pacing, "time", clocks := Clocks())
    return clocks


def test_long_work_pauses_only_while_others_want_to_run(clocks):
    clocks.work(10, beside_others=False)
    clocks.work(3, beside_others=True)
    clocks.work(10, beside_others=False)
    assert clocks.pauses == pytest.approx([0.002] * 3)


def test_long_work_goes_on_though_others_never_stop(clocks):
    clocks.is_swamped = True
    clocks.work(10, beside_others=True)
    assert sum(clocks.pauses) == pytest.approx(3 * clocks.own)


def test_a_loop_within_a_loop_pauses_once_for_its_work(clocks):
    for _ in pacing.paced(range(2)):
        clocks.work(3, beside_others=True)
    assert sum(clocks.pauses) == pytest.approx(clocks.own)


def test_long_work_never_pauses_with_a_lock_that_calls_wait_for(tenant, monkeypatch):
    with transaction.atomic(), monkeypatch.context() as patch:
        patch.setattr(pacing, "_turn", pacing._Turn())
        patch.setattr(pacing, "time", clocks := Clocks())
        clocks.work(3, beside_others=True)
    assert len(clocks.pauses) == (0 if connection.vendor == "sqlite" else 3)
