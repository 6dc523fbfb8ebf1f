import json
import random

import pytest

from oktivo.core.arguments import ArgumentChecker
from oktivo.core.checks import parse_tool
from oktivo.core.errors import Invalid
from oktivo.core.formats import MODEL_FORMATS, PLATFORMS, definition, mcp, provider_warnings
from oktivo.core.results import CallFailure
from oktivo.core.schema import compile_schema
from tests.support.tenants import schema

NODE = schema("name", name="string", child={"$ref": "#/$defs/node"})


def tool(value, required=False, root=None, **fields):
    parameters = {**schema(*["x"] * required, x=value), "$defs": {"node": NODE}, **(root or {})}
    named = {"toolName": "book", "toolDescription": "Books", "mock": True, "strict": True}
    return parse_tool({**named, "parameterSchema": parameters, **fields})


def nested(levels):
    return schema(a=nested(levels - 1) if levels else "string")


@pytest.mark.parametrize(
    ("value", "sent", "meant"),
    [
        ({"enum": ["a", "b"]}, "a", "a"),
        ({"const": 3}, 3, 3),
        ({"type": ["integer", "null"]}, 3, 3),
        ({"oneOf": [{"type": "string"}, {"type": "integer"}]}, 3, 3),
        ({"$ref": "#/$defs/node"}, {"name": "n", "child": None}, {"name": "n"}),
        ({"type": "array", "items": schema(a="string")}, [{"a": None}], [{}]),
    ],
)
def test_what_openais_strict_form_allows_is_what_the_tool_takes(value, sent, meant):
    spec = tool(value)
    exported = definition("openai-responses", spec)
    assert (exported["strict"], provider_warnings(spec)) == (True, [])
    assert "oneOf" not in json.dumps(exported)
    allows = compile_schema(exported["parameters"]).is_valid
    assert (allows({"x": sent}), allows({"x": None}), allows({})) == (True, True, False)
    assert ArgumentChecker(spec).check({"x": sent}) == {"x": meant}
    assert ArgumentChecker(spec).check({"x": None}) == {}


def test_a_constraint_that_strict_mode_lacks_is_said_in_the_description():
    spec = tool({"type": "string", "format": "uri", "maxLength": 80}, required=True)
    exported = definition("openai-responses", spec)["parameters"]["properties"]["x"]
    assert exported == {"type": "string", "description": 'x (format: "uri", maxLength: 80)'}


@pytest.mark.parametrize(
    ("value", "fields", "cause"),
    [
        ("object", {}, "free-form keys (x)"),
        ({"type": "array", "items": {}}, {}, "any type (x)"),
        ({"type": "string", "not": {"const": "a"}}, {}, "not (x)"),
        ({"enum": list(range(1001))}, {}, "1000 enum values"),
        (nested(10), {}, "10 levels"),
        ({"enum": ['12"']}, {}, "quotation mark"),
        ({"type": "array", "items": {"const": "a\nb"}}, {}, "line break"),
        (schema(**{'a"': "string"}), {}, "quotation mark"),
        ("string", {"sendNull": ["x"]}, "sendNull"),
    ],
)
def test_a_schema_that_strict_mode_refuses_is_warned_of_and_sent_without_it(value, fields, cause):
    spec = tool(value, **fields)
    [warning] = provider_warnings(spec)
    assert cause in warning
    exported = definition("openai", spec)["function"]
    assert (exported["strict"], exported["parameters"]) == (False, spec.parameter_schema)
    assert provider_warnings(tool(value, **fields, strict=False)) == []


def exports(spec):
    """Each format's description and schema."""
    found = [definition(format, spec) for format in MODEL_FORMATS]
    found += [mcp.define(spec), *(each.export([spec], "")[0] for each in PLATFORMS.values())]
    for each in found:
        each = each.get("function") or each.get("tool_config") or each
        if body := each.get("api_schema", {}).get("request_body_schema"):
            # ElevenLabs' body has a description, and the values that it fills in itself.
            asked = {k: v for k, v in body["properties"].items() if "dynamic_variable" not in v}
            each["parameters"] = {**body, "properties": asked}
            del each["parameters"]["description"]
        [parameters] = (v for v in each.values() if isinstance(v, dict) and "properties" in v)
        yield each["description"], parameters


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("rule", "said", "names"),
    [
        (
            {"anyOf": [{"required": ["x"]}, {"required": ["y"]}]},
            "at least one of these: x; y.",
            "xy",
        ),
        ({"oneOf": [schema("x", x="string"), schema("z", z="string")]}, '"required":["z"]', "xyz"),
        ({"not": {"maxProperties": 0}}, '"not":', "xy"),
        ({"enum": [{"x": "a"}]}, '"enum":', "xy"),
    ],
)
def test_a_rule_at_the_root_is_exported_as_words_and_still_enforced(rule, said, names, strict):
    spec = tool("string", root={**schema(x="string", y="string"), **rule}, strict=strict)
    for description, parameters in exports(spec):
        assert parameters.keys() <= {"type", "properties", "required", "additionalProperties"}
        assert "".join(parameters["properties"]) == names
        assert description.startswith("Books\n\n")
        assert said in description
    assert ArgumentChecker(spec).check({"x": "a"}) == {"x": "a"}
    with pytest.raises(CallFailure):
        ArgumentChecker(spec).check({})


def test_a_branchs_name_that_anthropic_refuses_stays_out_of_the_root():
    spec = tool("string", root={"anyOf": [schema(**{"filter[id]": "string"})]}, strict=False)
    exported = definition("anthropic", spec)
    assert list(exported["input_schema"]["properties"]) == ["x"]
    assert "additionalProperties" not in exported["input_schema"]
    assert "filter[id]" in exported["description"]


@pytest.mark.parametrize(
    ("value", "simplified"),
    [
        (
            {"type": ["integer", "null"], "minimum": 1},
            {"type": "integer", "nullable": True, "minimum": 1},
        ),
        ({"const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"enum": ["", "a"]}, {"type": "string", "description": 'x (enum: ["","a"])'}),
        (
            {"type": "number", "exclusiveMinimum": 0},
            {"type": "number", "description": "x (exclusiveMinimum: 0)"},
        ),
        ({"type": "array", "items": {}}, {"type": "array", "items": {"type": "string"}}),
        ("object", {"type": "string", "description": "x (a JSON object, written as text)"}),
        (
            {**schema(a="string"), "allOf": [{"required": ["b"]}]},
            {"type": "object", "properties": schema(a="string")["properties"], "required": []},
        ),
    ],
)
def test_gemini_live_gets_only_what_its_schemas_can_say(value, simplified):
    exported = definition("gemini-live", tool(value))["parameters"]["properties"]["x"]
    assert exported == {"description": "x", **simplified}


def test_gemini_live_gets_no_schema_for_a_tool_without_parameters():
    assert "parameters" not in definition("gemini-live", tool("string", root={"properties": {}}))


@pytest.mark.parametrize(
    ("value", "simplified"),
    [
        ({"type": ["null", "integer"], "minimum": 1}, ("integer", "x (minimum: 1)", None)),
        ({"enum": [1, 2]}, ("integer", "x (enum: [1,2])", None)),
        (
            {"oneOf": [{"const": "a"}, {"const": "b"}, {"type": "null"}]},
            ("string", "x", ["a", "b"]),
        ),
        ({"allOf": [{"type": "string"}, {"enum": ["a", None]}]}, ("string", "x", ["a"])),
    ],
)
def test_vapi_gets_one_type_and_the_rest_in_words(value, simplified):
    exported = PLATFORMS["vapi"].export([tool(value)], "")[0]["function"]["parameters"][
        "properties"
    ]["x"]
    assert (
        exported.pop("type"),
        exported.pop("description"),
        exported.pop("enum", None),
    ) == simplified
    assert exported == {}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_references_that_loop_or_fan_out_are_written_out_within_bounds(platform):
    def link(n):
        return {"$ref": f"#/$defs/d{(n + 1) % 60}"}

    definitions = {f"d{n}": schema(left=link(n), right=link(n)) for n in range(60)}
    text = json.dumps(PLATFORMS[platform].export([tool(link(0), root={"$defs": definitions})], ""))
    assert "$ref" not in text
    assert '"left"' in text
    assert len(text) < 1_000_000


def test_no_schema_can_oblige_mcp_clients_to_send_a_header():
    spec = tool({"type": "string", "x-mcp-header": "Region"})
    assert mcp.define(spec)["inputSchema"]["properties"]["x"] == {
        "type": "string",
        "description": "x",
    }


def random_schema(chance, depth):
    def child():
        return random_schema(chance, depth - 1) if depth else {"type": "string", "description": "d"}

    keywords = [
        lambda: {"type": chance.choice(["string", "object", "null", ["integer", "null"]])},
        lambda: {"type": ["array", "string"], "items": chance.choice([True, child()])},
        lambda: {"properties": {"a": child(), "$ref": child()}, "required": ["a"]},
        lambda: {"enum": chance.choice([[], [None], ["a", 1, {"b": []}]])},
        lambda: {"const": chance.choice([None, "a", [1]])},
        lambda: {"$ref": chance.choice(["#", "#/$defs/node", "#/$defs/node/properties/name"])},
        lambda: {chance.choice(["anyOf", "oneOf", "allOf"]): [child(), child()]},
        lambda: {"anyOf": [True, child()]},
        lambda: {"additionalProperties": child()},
    ]
    parts = [make() for make in chance.sample(keywords, chance.choice([1, 1, 2]))]
    return {"description": "d", **{key: value for part in parts for key, value in part.items()}}


def test_any_schema_that_can_be_saved_can_be_exported_everywhere():
    from google.genai.types import FunctionDeclaration  # Too slow for every worker to import.

    chance, saved = random.Random(8), 0
    for _ in range(300):
        try:
            spec = tool(random_schema(chance, 2))
        except Invalid:
            continue
        saved += 1
        for format in MODEL_FORMATS:
            assert '"book"' in json.dumps(definition(format, spec))
        FunctionDeclaration.model_validate(definition("gemini-live", spec))
        openai = definition("openai-responses", spec)
        assert openai["strict"] == (provider_warnings(spec) == [])
        for exported in (
            openai["parameters"],
            PLATFORMS["vapi"].export([spec], "")[0]["function"]["parameters"],
            PLATFORMS["retell"].export([spec], "")[0]["parameters"],
            mcp.define(spec)["inputSchema"],
        ):
            compile_schema(exported)
    assert saved > 100
