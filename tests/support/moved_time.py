"""Moves the clocks of the process that it is in, so that the product needs no hook for tests."""

import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

import time_machine


class Stopwatch(ExitStack):
    """`time.monotonic()`, which deadlines, pauses and asyncio's timers read."""

    def __enter__(self):
        from tools_app.runtime.run import Run

        real, self._ahead = time.monotonic, 0

        def moved():
            return real() + self._ahead

        # In `time` itself, and wherever it has been imported by name.
        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get("monotonic") is real:
                self.enter_context(patch.object(module, "monotonic", moved))
        # A dataclass keeps its fields' factories in a closure.
        [factory] = [cell for cell in Run.__init__.__closure__ if cell.cell_contents is real]
        factory.cell_contents = moved
        self.callback(setattr, factory, "cell_contents", real)
        return self

    def advance(self, seconds):
        self._ahead += seconds


class TimeOfDay(ExitStack):
    """What windows, holds and read-backs read. Closing it brings the real time back."""

    def __enter__(self):
        self._traveller = self.enter_context(time_machine.travel(time.time()))
        time.time()  # It stands still until it is first read.
        # PostgreSQL's clock can't be moved, so `database_now` reads ours, as it does on SQLite.
        self.enter_context(patch("oktivo.db.clock.connection", SimpleNamespace(vendor="sqlite")))
        return self

    def advance(self, seconds):
        self._traveller.shift(seconds)
