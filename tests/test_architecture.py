"""Rules of the code's shape that import-linter can't state."""

import ast
import os
import re
import subprocess
import sys

import pytest

from tests.support.no_skips import NO_CORPUS
from tests.support.servers import ROOT

GUIDE = (ROOT / "docs/architecture.md").read_text()
FILE = re.compile(r"[\w./-]+\.(?:js|css|py|html|txt|md|yaml|toml|lock)")
FOLDERS = ("oktivo", "tools_app", "agents_app", "logs_app", "templates", "static", "tests", "docs")


def test_no_route_job_or_command_reaches_rows_without_checking_access():
    packages = [ROOT / "oktivo" / name for name in ("web", "ops", "demo")]
    sources = [path for package in packages for path in package.rglob("*.py")]
    sources += [*ROOT.glob("*_app/tasks.py"), *ROOT.glob("oktivo/*/tasks.py")]
    assert {ROOT / "logs_app/tasks.py", ROOT / "oktivo/web/gateway/rest.py"} <= set(sources)
    assert [path for path in sources if "unscoped" in path.read_text()] == []


def quoted_in(text):
    return re.findall(r"`([^`\n]+)`", text)


def test_every_path_in_the_guide_exists():
    """A path that doesn't start at the root is the end of a real one."""
    real = [path.as_posix() for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    named = {
        name
        for name in quoted_in(GUIDE)
        if FILE.fullmatch(name) or re.fullmatch(r"\w+/[\w/]*", name)
    }
    assert {"oktivo/core/spec.py", "send.py", "tests/support"} <= named
    assert [
        name
        for name in sorted(named)
        if not (ROOT / name).exists() and not any(path.endswith(f"/{name}") for path in real)
    ] == []


@pytest.mark.parametrize("heading", ["Where other changes go", "Modules by topic"])
def test_each_name_in_the_guides_tables_is_in_a_file_of_its_row(heading):
    table = GUIDE.partition(f"## {heading}")[2].partition("\n## ")[0]
    rows = [names for row in table.splitlines() if (names := quoted_in(row))]
    assert rows
    missing = []
    for names in rows:
        path, words = ROOT, set()
        for name in filter(FILE.fullmatch, names):
            path = ROOT / name if "/" in name else path.with_name(name)
            words.update(re.findall(r"\w+", path.read_text()))
        symbols = [name for name in names if not FILE.fullmatch(name)]
        missing += [name for name in symbols if not words.issuperset(re.findall(r"\w+", name))]
    assert missing == []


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
