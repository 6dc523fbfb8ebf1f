"""A pytest plugin: with CI=true a skipped test fails the run, since it has checked nothing."""

import os

import pytest

# The one skip that is allowed: these files belong to others, so no clone has them.
NO_CORPUS = "../shared/data is absent"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if reason != f"Skipped: {NO_CORPUS}":
            report.outcome, report.longrepr = "failed", f"No test may skip in CI. {reason}"
    return report
