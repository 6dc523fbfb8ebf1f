"""What people and agents do. To add a step, write a function under `@step` in a `*_steps.py`.

A step picks with `agency.pick`, tells what it does with `agency.say`, acts through a person's `api`
or `site`, and updates the model. Those clients check every answer. A step that may reach the
endpoint calls `agency.take_request`: after any other, a request fails the run.
"""

from typing import NamedTuple

# Few of each, so that they meet.
NAMES = ("book", "cancel", "refund", "add_note", "move", "order", "pay", "remind")
# None hangs up.
STATUSES = (200, 200, 200, 200, 200, 200, 409, 500, 501, 503, 524, None)


class Step(NamedTuple):
    take: object
    weight: float
    is_possible: object


STEPS = []


def step(weight, when=lambda agency: True):
    def register(take):
        STEPS.append(Step(take, weight, when))
        return take

    return register


def has_tools(agency):
    return agency.tools


def shared_tools(agency):
    return [tool for tool in agency.tools if tool.is_shared]
