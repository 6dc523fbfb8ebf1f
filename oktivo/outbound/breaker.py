"""Fails at once for an endpoint that is down, so that callers don't each wait out a timeout."""

import time
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from oktivo.core.results import CallFailure

_FAILURES_TO_OPEN = 5
_PROBE_EVERY_SECONDS = 10


@dataclass(slots=True)
class _Circuit:
    failures: int = 0
    next_probe: float = 0


class Breaker:
    """Keeps a circuit for each tool and customer, for as long as the tool's object lives."""

    def __init__(self) -> None:
        # An edit or a passed test compiles the tool anew, and so resets its circuits.
        self._circuits: WeakKeyDictionary[object, dict[str, _Circuit]] = WeakKeyDictionary()

    def admit(self, tool: object, customer_id: str) -> None:
        """Raises `CallFailure`, unless the circuit is closed or this call is its probe."""
        circuits = self._circuits.get(tool)
        circuit = circuits and circuits.get(customer_id)
        if circuit and circuit.failures >= _FAILURES_TO_OPEN:
            if time.monotonic() < circuit.next_probe:
                detail = f"The endpoint failed {_FAILURES_TO_OPEN} times in a row, and is resting"
                raise CallFailure("circuit_open", detail)
            circuit.next_probe = time.monotonic() + _PROBE_EVERY_SECONDS

    def note(self, tool: object, customer_id: str, failure: CallFailure | None) -> None:
        if failure and (
            failure.code in ("connection_failed", "timeout") or failure.status in (502, 503, 504)
        ):
            circuit = self._circuits.setdefault(tool, {}).setdefault(customer_id, _Circuit())
            circuit.failures += 1
            if circuit.failures == _FAILURES_TO_OPEN:
                circuit.next_probe = time.monotonic() + _PROBE_EVERY_SECONDS
        elif circuits := self._circuits.get(tool):
            circuits.pop(customer_id, None)
