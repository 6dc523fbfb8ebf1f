import pytest

from oktivo.core.checks import parse_tool
from oktivo.core.merge import merge_tool

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
DESCRIBED = {**TEXT, "description": "Ours"}
NAMES = ("toolDescription", "effect", "parameterSchema", "sendNull", "method", "query")


def takes(*required, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"parameterSchema": {**schema, "additionalProperties": False}}


def rows(**values):
    rest = {"enabled": True, "style": "repeat"}
    return {"query": [{"key": key, "value": value, **rest} for key, value in values.items()]}


def spec(fields):
    usual = {"toolName": "a", "toolDescription": "Old", "baseUrl": "https://api.example.com"}
    return parse_tool({**usual, **takes(a=TEXT, b=TEXT), **rows(v="1"), **fields})


@pytest.mark.parametrize(
    ("ours", "new", "merged", "kept"),
    [
        ({}, {"toolDescription": "New"}, {"toolDescription": "New"}, []),
        (
            {"toolDescription": "Ours"},
            {"toolDescription": "New"},
            {"toolDescription": "Ours"},
            ["toolDescription"],
        ),
        (
            takes("a", a=DESCRIBED, b=TEXT),
            takes("c", a=NUMBER, b=TEXT, c=TEXT),
            takes("a", "c", a={**DESCRIBED, **NUMBER}, b=TEXT, c=TEXT),
            [],
        ),
        (takes("a", a=DESCRIBED, b=TEXT), takes(b=TEXT), takes(b=TEXT), []),
        (takes(b=TEXT), takes("a", a=TEXT, b=TEXT), takes(b=TEXT), []),
        ({**takes(b=TEXT), "fixedParams": {"a": "x"}}, takes(b=TEXT), {"fixedParams": {}}, []),
        (rows(v="1", shop="7"), rows(v="2"), rows(v="2", shop="7"), []),
        (rows(v="9"), rows(v="2", page="1"), rows(v="9", page="1"), ["query"]),
        ({"effect": "read"}, {"method": "DELETE"}, {"effect": "write"}, []),
    ],
)
def test_a_merge_takes_the_sources_changes_and_keeps_ours(ours, new, merged, kept):
    merge = merge_tool(spec(ours), spec({}), spec(new), NAMES)
    assert ({name: merge.fields[name] for name in merged}, merge.kept) == (merged, kept)
