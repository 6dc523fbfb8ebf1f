"""Rules of the code's shape that import-linter can't state."""

import ast
import os
import subprocess
import sys

import pytest

from tests.support.no_skips import NO_CORPUS
from tests.support.servers import ROOT


def test_no_route_job_or_command_reaches_rows_without_checking_access():
    packages = [ROOT / "oktivo" / name for name in ("web", "ops", "demo")]
    sources = [path for package in packages for path in package.rglob("*.py")]
    sources += [*ROOT.glob("*_app/tasks.py"), *ROOT.glob("oktivo/*/tasks.py")]
    assert {ROOT / "logs_app/tasks.py", ROOT / "oktivo/web/gateway/rest.py"} <= set(sources)
    assert [path for path in sources if "unscoped" in path.read_text()] == []


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def may_import(package, name):
    top, *rest = name.split(".")
    if top != "tests":
        return top != "benchmarks"
    is_helper = not any(part == "conftest" or part.startswith("test_") for part in rest)
    is_own = package != "tests" and name.startswith(f"{package}.")
    return is_helper and (is_own or name.startswith("tests.support."))


def test_tests_import_helpers_only_from_support_or_their_own_package():
    # This script runs in a checkout of the release, whose helpers it uses.
    paths = set((ROOT / "tests").rglob("*.py")) - {ROOT / "tests/system/upgrade/record.py"}
    assert [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in sorted(paths)
        for name in imported_by(path)
        if not may_import(".".join(path.parent.relative_to(ROOT).parts), name)
    ] == []


@pytest.mark.parametrize(
    ("ci", "summary"), [("true", "1 failed, 1 skipped, 1 error"), ("", "3 skipped")]
)
def test_a_skip_fails_the_run_only_in_ci_unless_the_corpus_is_absent(tmp_path, ci, summary):
    (tmp_path / "test_corpus.py").write_text(
        f"import pytest\n@pytest.mark.skipif(True, reason={NO_CORPUS!r})\ndef test_it(): pass"
    )
    (tmp_path / "test_one.py").write_text("import pytest\ndef test_one(): pytest.skip('absent')")
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('absent')")
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-ptests.support.no_skips",
            "--continue-on-collection-errors",
        ],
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
