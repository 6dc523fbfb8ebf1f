"""The process in which documents are read."""

import os
import signal
import time

import pytest

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import parse_object
from tests.support.servers import wait_for
from tools_app.imports import subprocess
from tools_app.imports.subprocess import run_in_subprocess


def has_ended(pid):
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True


def test_a_process_serves_again_until_it_has_been_idle(monkeypatch):
    first = run_in_subprocess(os.getpid)
    with pytest.raises(Invalid):
        run_in_subprocess(parse_object, "[")
    monkeypatch.setattr(subprocess, "_SECONDS_IDLE", 0.01)
    assert run_in_subprocess(os.getpid) == first != os.getpid()
    wait_for(lambda: has_ended(first))


def test_a_process_ends_after_a_large_document():
    first = run_in_subprocess(os.getpid)
    assert run_in_subprocess(len, b"x" * 2_000_000) == 2_000_000
    assert has_ended(first)


def test_a_process_that_is_late_or_has_died_is_replaced(monkeypatch):
    late = run_in_subprocess(os.getpid)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "_SECONDS_ALLOWED", 0.01)
        with pytest.raises(Invalid, match="takes too long"):
            run_in_subprocess(time.sleep, 60)
    assert has_ended(late)
    with pytest.raises(EOFError):
        run_in_subprocess(signal.raise_signal, signal.SIGKILL)
    os.kill(killed := run_in_subprocess(os.getpid), signal.SIGKILL)
    wait_for(lambda: has_ended(killed))
    assert run_in_subprocess(len, "ab") == 2
