import pytest

from oktivo.core.api_model import ApiModel
from oktivo.core.fingerprints import counted_fields
from oktivo.core.spec import HeaderRow, ToolSpec

TOOL = {"toolName": "book", "toolDescription": "Books.", "headers": [{"key": "A"}]}


class Pace(ApiModel):
    per_minute: int = 60
    burst: int = 1


class LaterRow(HeaderRow):
    note: str = ""


class LaterSpec(ToolSpec):
    headers: tuple[LaterRow, ...] = ()
    colour: str = "blue"
    pace: Pace | None = None


def test_a_new_field_at_its_default_changes_no_fingerprint():
    now, later = (counted_fields(spec.parse(TOOL)) for spec in (ToolSpec, LaterSpec))
    assert list(later.items()) == list(now.items())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("colour", "red"),
        ("pace", {"burst": 5}),
        ("headers", [{"key": "A", "value": "", "enabled": True, "note": "new"}]),
    ],
)
def test_a_new_field_counts_once_it_is_set(name, value):
    assert counted_fields(LaterSpec.parse({**TOOL, name: value}))[name] == value
