"""Runs pure work in a process of its own. On a thread, it would take turns with live calls."""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from oktivo.core.errors import Invalid, Refusal, Throttled

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_ALLOWED = 60
_turns = threading.BoundedSemaphore(2)


def run_in_subprocess(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`work` is a function of a module that needs no Django. Its refusals are raised here."""
    if not _turns.acquire(timeout=_SECONDS_ALLOWED):
        raise Throttled("Other documents are being imported: try again shortly")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((work, args, kwargs)),
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=_SECONDS_ALLOWED,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise Invalid("The document takes too long to read: split it") from None
    finally:
        _turns.release()
    outcome: T | Refusal = pickle.loads(done.stdout)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def _serve() -> None:
    # Nearly all that is made here is kept to the end, so frequent collections find nothing.
    gc.set_threshold(200_000)
    work, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        outcome = work(*args, **kwargs)
    except Refusal as refusal:
        outcome = refusal
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
