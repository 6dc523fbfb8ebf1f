"""What an operator sees: metrics, and the process's log."""

import json
import logging
import sqlite3

import httpx
import pytest

from oktivo.config.logformat import Formatter
from oktivo.core.redaction import MASK
from tests.support.sites import TOKEN, add_tools, metric
from tests.support.tenants import INTERNAL


def test_metrics_need_the_internal_secret(server, api):
    def status(headers):
        return httpx.get(f"{server.url}/metrics", headers=headers, verify=False).status_code

    assert status(INTERNAL) == 200
    assert status({"Authorization": f"Bearer {INTERNAL['x-api-secret']}"}) == 200
    for headers in ({}, {"x-api-secret": "wrong"}, {"Authorization": f"Bearer {api.token}"}):
        assert status(headers) == 401


def test_metrics_count_each_call_once_and_name_nobody(server, api, endpoint):
    def counts():
        return [
            metric(api, "oktivo_calls_total", outcome="succeeded"),
            metric(api, "oktivo_calls_total", outcome="failed", error="tool_not_found"),
            metric(api, "oktivo_call_duration_seconds_count"),
        ]

    agent, before = add_tools(api, endpoint), counts()
    for name in ("book", "look", "made_up_by_a_model"):
        api.invoke(agent, toolName=name)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 3]
    assert metric(api, "oktivo_database_up") == 1
    text = api.get(f"{server.url}/metrics", headers=INTERNAL).text
    assert "oktivo_jobs_queued" in text
    assert agent not in text
    assert "made_up" not in text


def formatted(message, *arguments, error=None, as_json=True):
    failure = error and (type(error), error, error.__traceback__)
    record = logging.LogRecord("test", logging.ERROR, "", 0, message, arguments, failure)
    return Formatter(as_json, ["a-secret-setting"]).format(record)


@pytest.mark.parametrize("as_json", [True, False])
def test_an_exception_is_logged_by_type_and_place_without_its_values(as_json):
    try:
        try:
            int(TOKEN)
        except ValueError as error:
            raise KeyError(TOKEN) from error
    except KeyError as error:
        line = formatted(f"Raised {error!r}", error=error, as_json=as_json)
    assert TOKEN not in line
    assert all(part in line for part in ("KeyError", "ValueError", f"{__file__}:"))
    assert ("\n" not in line) == as_json


@pytest.mark.parametrize(
    ("message", "arguments", "logged"),
    [
        ("Failed: %s", [ValueError(f"bad\n{TOKEN}")], "Failed: ValueError"),
        ("Failed: %r", [OSError(28, TOKEN)], "Failed: OSError: No space left on device"),
        ("%s", [sqlite3.OperationalError("disk is full")], "OperationalError: disk is full"),
        (f"Never retrieved\nfuture: <Task {TOKEN}>", [], "Never retrieved"),
        ("Error: %s", ["/password/reset/usr_1/abc-123"], f"Error: /password/reset/{MASK}"),
        ("No redis://:hunter2@cache:6379", [], f"No redis://:{MASK}@cache:6379"),
        ("Sent a-secret-setting", [], f"Sent {MASK}"),
    ],
)
def test_a_log_line_keeps_the_cause_and_drops_the_secret(message, arguments, logged):
    assert json.loads(formatted(message, *arguments))["message"] == logged
