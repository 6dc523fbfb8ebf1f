"""An importer suggests a type only where the API still gets the form that it expects."""

import json

import pytest

from oktivo.core.importers import import_curl, parameterize, sample_values
from tests.core.importers.documents import TEXT, body, fields, only
from tests.support.importers import build


@pytest.mark.parametrize(
    ("name", "sample", "suggested"),
    [
        ("to", "+14155550100", "phone"),
        ("phone", "(415) 555-0100", None),
        ("contact", "ada@example.com", "email"),
        ("day", "2031-06-11", "date"),
        ("start_time", "15:30", "time"),
        ("duration", "01:30", None),
        ("start", "2031-06-11T15:30:00Z", "datetime"),
        ("start", "2031-06-11T15:30:00", "datetime"),
        ("start", "2031-06-11T15:30:00.000Z", None),
        ("booking_code", "AB12", "code"),
        ("booking_code", "ab-12", None),
        ("price", 12.5, "money"),
        ("amount", 1250, None),
    ],
)
def test_a_curl_sample_is_sent_as_it_was(name, sample, suggested):
    tool = import_curl(f"curl https://example.com --json '{json.dumps({name: sample})}'").tool
    tool, _, value = parameterize(tool, sample_values(tool)[-1].place)
    assert tool["parameterSchema"]["properties"][name].get("x-type") == suggested
    assert json.loads(build(tool, {name: value}).body) == {name: sample}


@pytest.mark.parametrize(
    ("name", "schema", "suggested"),
    [
        ("phoneNumber", TEXT, "phone"),
        ("phone", {**TEXT, "example": "555-0100"}, None),
        ("phone", {**TEXT, "maxLength": 10}, None),
        ("phone", {**TEXT, "description": "Ten digits"}, None),
        ("phone", {"type": "integer"}, None),
        ("phone", {**TEXT, "description": "In E.164 format"}, "phone"),
        ("start", {**TEXT, "format": "date-time", "description": "Must be in UTC"}, None),
        ("startUtc", {**TEXT, "format": "date-time"}, None),
        ("email", TEXT, "email"),
        ("born", {**TEXT, "format": "date"}, "date"),
        ("start", {**TEXT, "format": "date-time"}, "datetime"),
        ("start", {**TEXT, "format": "date-time", "example": "2031-06-11T15:30:00Z"}, None),
        ("who", {"oneOf": [{**TEXT, "format": "email"}, {"type": "integer"}]}, None),
    ],
)
def test_an_openapi_parameter_is_typed_by_its_example_format_or_name(name, schema, suggested):
    [rules] = only(body(fields(**{name: schema}))).tool["parameterSchema"]["properties"].values()
    assert rules.get("x-type") == suggested
