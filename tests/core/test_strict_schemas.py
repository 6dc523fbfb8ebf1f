import pytest

from oktivo.core.formats.openai_strict import NotStrict, strict_schema
from tests.core.specs import tool
from tests.support.tenants import schema


@pytest.mark.parametrize(
    ("written", "strict"),
    [
        ({"type": "string"}, {"type": ["string", "null"]}),
        ({"type": "string", "enum": ["x"]}, {"type": ["string", "null"], "enum": ["x", None]}),
        (
            {"oneOf": [{"type": "string"}, {"type": "integer"}]},
            {"anyOf": [{"type": "string"}, {"type": "integer"}, {"type": "null"}]},
        ),
    ],
)
def test_an_option_becomes_required_but_nullable(written, strict):
    converted = strict_schema(tool(parameterSchema=schema(a=written)))
    assert converted["properties"] == {"a": {"description": "a", **strict}}
    assert (converted["required"], converted["additionalProperties"]) == (["a"], False)


@pytest.mark.parametrize(
    ("written", "fields", "cause"),
    [
        ({"type": "object"}, {}, "free-form keys"),
        ({"type": "string", "not": {"const": "x"}}, {}, r"not \(a\)"),
        ({"type": "integer", "enum": list(range(1001))}, {}, "1000 enum values"),
        ({"type": "string"}, {"sendNull": ["a"]}, "sendNull"),
    ],
)
def test_what_strict_mode_cannot_say_is_named(written, fields, cause):
    with pytest.raises(NotStrict, match=cause):
        strict_schema(tool(parameterSchema=schema(a=written), **fields))
