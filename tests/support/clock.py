"""A server whose clock a test can move, so that a timeout costs no real seconds.

Deadlines, pauses and token lifetimes all read `time.monotonic()`, and this server's process has
that replaced, so the product needs no hook. The time of day doesn't move.
"""

import os
import sys

from tests.support import moved_time
from tests.support.forks import FORKS
from tests.support.servers import ROOT, Server


class ClockServer(Server):
    def __init__(self, offset_path):
        super().__init__()
        offset_path.write_bytes(bytes(8))
        self._offset = moved_time.open_offset(offset_path)
        self._command = [sys.executable, "-m", moved_time.__name__, offset_path, *self.arguments]

    def advance(self, seconds):
        """Timers that are now due fire at uvicorn's next tick, within 0.1 s."""
        self._offset[0] += seconds

    def advance_on_request(self, endpoint, seconds=31):
        """Time passes as the endpoint's next request arrives: by default, past any `timeoutMs`."""
        answer = endpoint.handler

        def advance_first(received):
            endpoint.handler = answer
            self.advance(seconds)
            return answer(received)

        endpoint.handler = advance_first

    def _launch(self):
        process = FORKS.Process(target=run_afresh, args=[self._command, self.env, self._output])
        process.start()
        return process


def run_afresh(command, env, output):
    """A fork has already imported modules that keep the real clock, so it becomes a new Python."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream.fileno())
    os.chdir(ROOT)
    os.execve(command[0], command, env)
