"""Rules of the code's shape that import-linter can't state."""

import os
import subprocess
import sys
import tomllib
from fnmatch import fnmatch

import pytest

from tests.servers import ROOT

RULES = tomllib.loads((ROOT / ".ci/importlinter.toml").read_text())["tool"]["importlinter"]
[DOORS] = [rule["protected_modules"] for rule in RULES["contracts"] if rule.get("id") == "doors"]


def is_door(path):
    module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    return any(fnmatch(f"{module}.", f"{door}.*") for door in DOORS)


def test_no_door_reaches_rows_without_checking_access():
    sources = [path for name in RULES["root_packages"] for path in (ROOT / name).rglob("*.py")]
    doors = [path for path in sources if is_door(path)]
    assert {ROOT / "logs_app/tasks.py", ROOT / "agents_app/gateway/rest.py"} <= set(doors)
    assert ROOT / "tools_app/selectors.py" not in doors
    assert [path for path in doors if "unscoped" in path.read_text()] == []


@pytest.mark.parametrize(("ci", "summary"), [("true", "1 failed, 1 error"), ("", "2 skipped")])
def test_a_skip_fails_the_run_only_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_one.py").write_text("import pytest\ndef test_one(): pytest.skip('absent')")
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('absent')")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-ptests.no_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env={
            **os.environ,
            "CI": ci,
            "PYTHONPATH": str(ROOT),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    assert summary in run.stdout
    assert run.returncode == (1 if ci else 0)
