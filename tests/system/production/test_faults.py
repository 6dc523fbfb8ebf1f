"""The short form of `python -m benchmarks.faults`, on the kind of database that this run uses."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.forks import start_command
from tests.support.servers import OKTIVO


class Popen(subprocess.Popen):
    """Forks the servers, since each new interpreter would take as long as all the calls."""

    def __new__(cls, command, **options):
        if command[:3] != [*OKTIVO, "serve"]:
            return super().__new__(cls)
        log = Path(options["stdout"].name)
        server = start_command(command[2:], options["env"], log, log)
        return SimpleNamespace(poll=lambda: server.exitcode, kill=server.kill, wait=server.join)


def test_under_kills_no_write_is_sent_twice_no_call_is_unlogged_and_no_secret_is_stored(
    monkeypatch, capsys
):
    command = ["faults", "--calls=500", "--kills=1", "--minutes=2"]
    if os.environ.get("OKTIVO_DATABASE_URL", "").startswith("postgres"):
        command.append("--postgres")
    monkeypatch.setattr(sys, "argv", command)
    monkeypatch.setattr(subprocess, "Popen", Popen)
    with pytest.raises(SystemExit) as ended:
        runpy.run_module("benchmarks.faults", run_name="__main__")
    report = capsys.readouterr().out
    assert not ended.value.code, report

    def count(what):
        return int(re.search(rf"(\d+) {what}", report)[1])

    assert count("writes sent twice") == count("answered calls not logged") == 0
    assert count("calls answered") >= 500
    assert count("rows or files with a secret in clear") == 0
    outcomes = ["succeeded", "failed", "unknown", "held", "pending"]
    mix = ["read_back", "background", "signed_in", "erasures", "by refresh token", "masked echoes"]
    assert all(map(count, ["requests", *outcomes, *mix])), report
