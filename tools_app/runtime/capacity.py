"""Shares a process's places for calls in flight, so that nobody's calls can take the last ones.

A call has owners: its organization, its customer, its endpoint and its tool. The more places they
hold, the more must be free for them to get another. So a lone owner can fill nine tenths, a
newcomer gets in while any place is free, and owners that all want more tend to equal shares.
"""

import asyncio
import math
from dataclasses import dataclass
from weakref import WeakValueDictionary

from oktivo.core.errors import Unavailable
from tools_app.runtime.toolbox import Toolbox

Owners = tuple[str, ...]

# The part of all places that is kept from an owner who would fill them.
_RESERVE = 0.1


def owners_of(toolbox: Toolbox, origin: str, work: str) -> Owners:
    own = toolbox.organization_id
    return own, f"{own} for {toolbox.customer_id}", f"{own} at {origin}", f"{own} doing {work}"


def waiters_of(toolbox: Toolbox) -> Owners:
    """The owners of a request that only waits for a call's result."""
    return owners_of(toolbox, "", "waiting")


@dataclass(slots=True)
class Place:
    """Taken when it is made. Its `with` block gives it back, or else `Runtime.spawn` does."""

    capacity: "Capacity"
    owners: Owners
    is_call: bool

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.capacity.give_back(self)


class Capacity:
    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._held = dict[str, int]()
        self._turns = WeakValueDictionary[str, asyncio.Lock]()
        # The places of calls that have yet to be logged, which a stopping server waits for.
        self.calls = 0

    def admit(self, owners: Owners, *, is_call: bool = True) -> Place:
        self.check(owners)
        return self.take(owners, is_call=is_call)

    def check(self, owners: Owners) -> None:
        """Raises `Unavailable`."""
        if self._free > self._size * _RESERVE:
            return
        if self._free <= 0:
            raise Unavailable(f"This server has {self._size} calls in flight, its limit")
        roots = sum(math.sqrt(self.held_by(owner) * self._size) for owner in owners)
        if self._free <= _RESERVE * roots / len(owners):
            raise Unavailable(
                f"Your organization has {self.held_by(owners[0])} calls in flight, and the rest "
                "of this server is kept for others. Try again shortly"
            )

    def take(self, owners: Owners, *, is_call: bool = True) -> Place:
        """Never refuses, so it is for work that goes on from a call which was admitted."""
        self._free -= 1
        self.calls += is_call
        held = self._held
        for owner in owners:
            held[owner] = held.get(owner, 0) + 1
        return Place(self, owners, is_call)

    def give_back(self, place: Place) -> None:
        self._free += 1
        self.calls -= place.is_call
        for owner in place.owners:
            if (held := self._held.pop(owner)) > 1:
                self._held[owner] = held - 1

    def held_by(self, owner: str) -> int:
        return self._held.get(owner, 0)

    async def wait_turn(self, queue: str, seconds: float) -> None:
        """Spreads out a burst of work, which would hold the event loop until it had all begun.

        The next in this queue goes `seconds` later.
        """
        turn = self._turns.setdefault(queue, asyncio.Lock())
        await turn.acquire()
        asyncio.get_running_loop().call_later(seconds, turn.release)
