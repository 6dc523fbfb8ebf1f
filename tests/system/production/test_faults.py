"""The short form of `python -m benchmarks.faults`, on the kind of database that this run uses."""

import os
import re
import subprocess
import sys

from tests.support.servers import ROOT


def test_under_kills_no_write_is_sent_twice_no_call_is_unlogged_and_no_secret_is_stored():
    command = [sys.executable, "-m", "benchmarks.faults", "--calls=500", "--kills=1", "--minutes=2"]
    if os.environ.get("OKTIVO_DATABASE_URL", "").startswith("postgres"):
        command.append("--postgres")
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    def count(what):
        return int(re.search(rf"(\d+) {what}", run.stdout)[1])

    assert count("writes sent twice") == count("answered calls not logged") == 0
    assert count("calls answered") >= 500
    assert count("rows or files with a secret in clear") == 0
    outcomes = ["succeeded", "failed", "unknown", "held", "pending"]
    mix = ["read_back", "background", "signed_in", "erasures", "by refresh token", "masked echoes"]
    assert all(map(count, ["requests", *outcomes, *mix])), run.stdout
