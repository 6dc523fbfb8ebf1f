"""Seeded random steps as several customers and roles, held against the invariants in `model`.

`OKTIVO_STATEFUL_SEEDS=1-200` makes a long run, and `OKTIVO_STATEFUL_SEEDS=17` repeats one of it.
"""

import os
from contextlib import closing

import pytest

from tests.support.effort import effort
from tests.system.stateful import (  # noqa: F401 (they add steps)
    call_steps,
    configuration_steps,
    sync_steps,
    tool_steps,
)
from tests.system.stateful.agency import CARD, Agency
from tests.system.stateful.look_steps import look_everywhere
from tests.system.stateful.steps import STEPS

FEWEST_STEPS, MOST_STEPS = 200, 1000


def list_seeds():
    seeds = os.environ.get("OKTIVO_STATEFUL_SEEDS", effort(usual="1", in_ci="1-3"))
    first, _, last = seeds.partition("-")
    return range(int(first), int(last or first) + 1)


def take_steps(agency):
    taken = 0
    # A run in which no write was sent, or no repeat was stopped, would prove little.
    while taken < FEWEST_STEPS or not (agency.tally["sent"] and agency.tally["stopped"]):
        assert taken < MOST_STEPS, agency.tally
        possible = [step for step in STEPS if step.is_possible(agency)]
        [step] = agency.random.choices(possible, [step.weight for step in possible])
        step.take(agency)
        agency.take_request(None, "this step sends nothing")
        taken += 1
    look_everywhere(agency)
    agency.check_for_secrets(agency.read_server_output(), "the server's output", [CARD])


@pytest.mark.parametrize("seed", list_seeds())
def test_no_steps_crash_a_page_write_twice_or_leak(server, endpoint, seed):
    with closing(Agency(server, endpoint, seed)) as agency:
        try:
            take_steps(agency)
        finally:
            # pytest shows this when the run fails.
            print(*(f"{n:3}. {line}" for n, line in enumerate(agency.story, 1)), sep="\n")
            print(agency.read_server_output())
