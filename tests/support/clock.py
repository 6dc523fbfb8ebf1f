"""A server whose clocks a test can move, so that a timeout or a window costs no real seconds."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import django
import httpx

from tests.support.forks import FORKS
from tests.support.moved_time import Stopwatch, TimeOfDay
from tests.support.servers import Server
from tests.support.transport import Transport

_BEGIN, _END = "begin", "end"


class ClockServer(Server):
    def __init__(self):
        self._pipe, far_end = FORKS.Pipe()
        self._lock = threading.RLock()
        super().__init__(prepare=partial(_follow_orders, far_end))

    @contextmanager
    def lent(self):
        """For one test. Its own process, which runs actions too, shares the time of day."""
        self._order(_BEGIN)
        with TimeOfDay() as self._time_here:
            yield self
        self._order(_END)

    def advance(self, seconds=0, **span):
        """Takes what `timedelta` does. The timers that come due have fired when it returns."""
        seconds = timedelta(seconds=seconds, **span).total_seconds()
        with self._lock, httpx.Client(transport=Transport(), timeout=60) as client:
            self._time_here.advance(seconds)
            self._order(seconds)
            # The server's loop would sleep on until its next tick.
            client.get(f"{self.url}/healthz")

    def advance_on_request(self, endpoint, seconds=31):
        """Time passes as the endpoint's next request arrives: by default, past any `timeoutMs`."""
        answer = endpoint.handler

        def advance_first(received):
            endpoint.handler = answer
            self.advance(seconds)
            return answer(received)

        endpoint.handler = advance_first

    def hurry(self, work):
        """What `work()` returns. Until then, time runs ten times as fast."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(work)
            while not wait([running], timeout=0.05).done:
                self.advance(0.45)
            return running.result()

    def _order(self, order):
        with self._lock:
            self._pipe.send(order)
            self._pipe.recv()


def _follow_orders(pipe):
    """Runs in the server's process, before it starts."""
    # uvloop's timers run on a clock in C. Without it, uvicorn uses asyncio's loop.
    sys.modules["uvloop"] = None
    stopwatch = Stopwatch().__enter__()
    django.setup()
    # The database is shared, and a schedule that ran ahead would expire other tests' rows.
    patch("oktivo.jobs.schedule._tick").start()

    def follow():
        time_of_day = TimeOfDay()
        while True:
            order = pipe.recv()
            if order == _BEGIN:
                time_of_day.__enter__()
            elif order == _END:
                time_of_day.close()
            else:
                time_of_day.advance(order)
                stopwatch.advance(order)
            pipe.send(None)

    threading.Thread(target=follow, daemon=True).start()
