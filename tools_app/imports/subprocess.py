"""Runs pure work in a process of its own. On a thread, it would take turns with live calls."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from typing import IO, Any, ParamSpec, TypeVar, cast

from oktivo.core.errors import Invalid, Refusal, Throttled

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_ALLOWED = 60
# Starting a process costs more than reading most documents, so it waits for another.
_SECONDS_IDLE = 30
# After more than this it ends at once, to give its memory back.
_LARGE_BYTES = 1024 * 1024

_turns = threading.BoundedSemaphore(2)
_idle: list["_Worker"] = []


def run_in_subprocess(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`work` is a function of a module that needs no Django. Its refusals are raised here."""
    if not _turns.acquire(timeout=_SECONDS_ALLOWED):
        raise Throttled("Other documents are being imported: try again shortly")
    try:
        request = pickle.dumps((work, args, kwargs))
        worker = _take_worker()
        outcome: T | Refusal = worker.run(request)
        if len(request) > _LARGE_BYTES:
            worker.stop()
        else:
            worker.rest()
    finally:
        _turns.release()
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._timer: threading.Timer | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, request: bytes) -> Any:
        requests = cast(IO[bytes], self._process.stdin)
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            self._process.kill()

        self._set_timer(_SECONDS_ALLOWED, give_up)
        try:
            requests.write(request)
            requests.flush()
            return pickle.load(cast(IO[bytes], self._process.stdout))
        except BaseException:
            self.stop()
            if is_late.is_set():
                raise Invalid("The document takes too long to read: split it") from None
            raise

    def rest(self) -> None:
        self._set_timer(_SECONDS_IDLE, self._retire)
        _idle.append(self)

    def stop(self) -> None:
        self._cancel_timer()
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _retire(self) -> None:
        # If it isn't in the list, it has just been taken.
        with suppress(ValueError):
            _idle.remove(self)
            self.stop()

    def _set_timer(self, seconds: float, act: Callable[[], None]) -> None:
        self._cancel_timer()
        self._timer = threading.Timer(seconds, act)
        self._timer.daemon = True
        self._timer.start()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while not (worker := _idle.pop()).is_alive:
            worker.stop()
        return worker
    return _Worker()


def _answer() -> None:
    work, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        outcome = work(*args, **kwargs)
    except Refusal as refusal:
        outcome = refusal
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _serve() -> None:
    # Ctrl-C reaches this process too, which has nothing to say about it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Nearly all that is made here is kept to the end, so frequent collections find nothing.
    gc.set_threshold(200_000)
    # The input ends when the server does.
    while cast(BufferedReader, sys.stdin.buffer).peek(1):
        _answer()


if __name__ == "__main__":
    _serve()
