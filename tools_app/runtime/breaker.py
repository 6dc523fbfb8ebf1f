"""Answers at once for an endpoint that is down, so that callers don't each wait out a timeout."""

from dataclasses import dataclass
from time import monotonic
from weakref import WeakKeyDictionary

from oktivo.core.results import CallFailure
from tools_app.runtime.compiled import CompiledTool

_FAILURES_TO_OPEN = 5
_PROBE_EVERY_SECONDS = 10


@dataclass(slots=True)
class _Circuit:
    failures: int = 0
    next_probe: float = 0


class Breaker:
    def __init__(self) -> None:
        # An edit or a passed test compiles the tool anew, and so resets its circuits.
        self._circuits: WeakKeyDictionary[CompiledTool, dict[str, _Circuit]] = WeakKeyDictionary()

    def admit(self, tool: CompiledTool, customer_id: str) -> None:
        """Raises `CallFailure`, unless the circuit is closed or this call is its probe."""
        if circuit := self._tripped(tool, customer_id):
            if monotonic() < circuit.next_probe:
                detail = f"The endpoint failed {_FAILURES_TO_OPEN} times in a row, and is resting"
                raise CallFailure("circuit_open", detail)
            circuit.next_probe = monotonic() + _PROBE_EVERY_SECONDS

    def note(self, tool: CompiledTool, customer_id: str, failure: CallFailure | None) -> None:
        if failure and (
            failure.code in ("connection_failed", "timeout") or failure.status in (502, 503, 504)
        ):
            circuit = self._circuits.setdefault(tool, {}).setdefault(customer_id, _Circuit())
            circuit.failures += 1
            if circuit.failures == _FAILURES_TO_OPEN:
                circuit.next_probe = monotonic() + _PROBE_EVERY_SECONDS
        elif circuits := self._circuits.get(tool):
            circuits.pop(customer_id, None)

    def _tripped(self, tool: CompiledTool, customer_id: str) -> _Circuit | None:
        circuit = self._circuits.get(tool, {}).get(customer_id)
        return circuit if circuit and circuit.failures >= _FAILURES_TO_OPEN else None
