import json
import random
import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from oktivo.core.checks import list_warnings, parse_tool
from oktivo.core.errors import Invalid, TooLarge
from oktivo.core.importers import import_openapi
from oktivo.core.jsonvalue import as_text
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from oktivo.core.request import RequestTemplate
from oktivo.core.schema import follow_ref
from oktivo.outbound.addresses import AddressPolicy
from tests.support.importers import DATA, needs_data, pairs

INDEX = json.loads((DATA / "openapi/index.json").read_text()) if DATA.is_dir() else []
YAML = """\
openapi: 3.1
info: {title: Café, version: 2024-01-01}
servers: [{url: "https://example.com"}]
x-text: &text {type: string, description: Shared}
paths:
  /rooms/{id}:
    parameters: [{name: id, in: path, schema: *text}]
    post:
      description: |
        Books
        a room.
      requestBody:
        content:
          application/json:
            schema:
              properties:
                on: {<<: *text, enum: [no, yes, 2024-01-01, 12:30, 007, =]}
                404: {type: integer, maximum: 1e3, example: {{id}}}
"""
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def test_yaml_is_read_as_its_author_meant():
    properties = import_openapi(YAML).operations[0].tool["parameterSchema"]["properties"]
    choices = ["no", "yes", "2024-01-01", "12:30", "007", "="]
    assert properties["on"] == {"type": "string", "description": "Shared", "enum": choices}
    assert properties["value_404"] == {"type": "integer", "maximum": 1000}
    assert import_openapi(f"```yaml\n{YAML}```\n") == import_openapi(YAML)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [YAML, '{\n"swagger": "2.0", "host": "a.com",\n"paths": {"/é": {"get": {}}}}\n']
)
def test_line_ends_and_a_byte_order_mark_change_nothing(text, encoding, line_end):
    assert import_openapi(text.replace("\n", line_end).encode(encoding)) == import_openapi(text)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "holds itself"),
        ("[" * 1_000_000, "nest"),
        ("- " * 100_000, "64 levels"),
        ('{"a":' * 100_000, "64 levels"),
        ("", "isn't an OpenAPI document"),
        ("name,age\nJo,7", "isn't an OpenAPI document"),
        ('// Shop\n{"openapi": "3.0.0"}', "starts with a comment"),
        ("a:\n\tb: 1", "line 2: indent with spaces"),
        ("<!doctype html>", "web page"),
        (b"\x89PNG\r\n", "isn't UTF-8"),
        ("a: \x01", "Not valid YAML"),
        ("a: 1\n b: 2", "at line 2"),
        ('{"openapi": ', "Not valid JSON"),
        ({"info": {"_postman_id": "1"}}, "Postman collection"),
        ({"openapi": "4.0"}, "4.0 isn't supported"),
        ({"openapi": "3.1.0", "webhooks": {}}, "no paths"),
    ],
    ids=lambda value: str(value[:20] if isinstance(value, str | bytes) else "object"),
)
def test_a_document_that_cannot_be_used_is_refused_with_its_cause(document, cause):
    with pytest.raises(Invalid) as refusal:
        import_openapi(document)
    assert cause in refusal.value.errors["document"][0]


def declared_by(document, label):
    """The names that the document gives to each location, read without the importer."""

    def follow(part):
        return follow(follow_ref(document, part["$ref"])) if "$ref" in part else part

    def names_in(schema):
        parts = [
            part for key in ("allOf", "oneOf", "anyOf") for part in follow(schema).get(key, [])
        ]
        return set(follow(schema).get("properties", ())).union(*map(names_in, parts))

    method, path = label.split(" ")
    item = document["paths"][path]
    operation = item[method.lower()]
    names = {"query": set(), "header": set(), "path": set(), "body": set()}
    for each in map(follow, item.get("parameters", []) + operation.get("parameters", [])):
        is_whole_body = each["in"] == "body"
        location = each["in"].replace("formData", "body")
        # A query's object is exploded into its fields.
        inside = names_in(each.get("schema", {}))
        names[location] |= inside if is_whole_body or inside else {each["name"]}
    for media in follow(operation.get("requestBody", {})).get("content", {}).values():
        names["body"] |= names_in(media.get("schema", {}))
    return names


@needs_data
@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry["file"])
def test_every_operation_of_a_real_api_sends_each_argument_under_a_name_it_declares(entry):
    data = (DATA / "openapi" / entry["file"]).read_bytes()
    imported = import_openapi(data)
    document = json.loads(data) if data.startswith(b"{") else yaml.load(data, yaml.CSafeLoader)
    assert len(imported.operations) == entry["importable_operations"]
    refused = [label.partition(" (")[0] for label in entry["not_importable"]]
    assert [each["operation"] for each in imported.skipped] == refused
    for operation in imported.operations:
        spec = parse_tool(operation.tool)
        assert not [warning for warning in list_warnings(spec) if "description" not in warning]
        arguments = {name: f"<{name}>" for name in spec.parameters}
        request = RequestTemplate(spec).build({"argument": arguments})
        url, body = urlsplit(request.url), (request.body or b"").decode()
        method, path = operation.operation.split(" ")
        assert request.method == method
        assert re.sub(r"<\w+>", "{}", unquote(url.path)).endswith(re.sub(r"\{.*?\}", "{}", path))
        sent = {
            "query": dict(pairs(url.query)),
            "header": {name: text for name, text in request.headers if name != "Content-Type"},
            "body": dict(pairs(body)) if spec.body_type == "form" else json.loads(body or "{}"),
        }
        declared = declared_by(document, operation.operation)
        for location, values in sent.items():
            assert values == "<body>" or values.keys() <= declared[location], operation.operation
        assert declared["query"] - {"token", "client_secret"} == sent["query"].keys()
        assert all(value in unquote(url.path) + as_text(sent) for value in arguments.values())


def list_places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from list_places(item)


@needs_data
@pytest.mark.parametrize("name", ["petstore.yaml", "oai-petstore-expanded-v2.yaml"])
def test_a_damaged_document_gives_tools_that_save_or_a_refusal(name):
    clean = json.dumps(yaml.load((DATA / "openapi" / name).read_bytes(), yaml.CSafeLoader))
    chance, offered = random.Random(7), []
    junk = [None, True, -1, 1.5, "", "{{user.x}}", "[", [], [[]], [{}], {}, {"$ref": "#/paths"}]
    for _ in range(40):
        document = json.loads(clean)
        for parent, key in chance.sample(list(list_places(document)), 25):
            parent[key] = chance.choice(junk)
        with suppress(Invalid):
            offered += import_openapi(document, base_url="https://example.com").operations
    assert len({parse_tool(each.tool).tool_name for each in offered}) >= 4


def test_an_oversized_document_is_too_large():
    with pytest.raises(TooLarge, match="20 MB"):
        import_openapi(b" " * (MAX_DOCUMENT_BYTES + 1))


def test_a_barred_server_moves_to_https_or_its_operations_are_skipped():
    paths = {"/a": {"get": {}}, "/b": {"get": {"servers": [{"url": "http://localhost"}]}}}
    document = {"openapi": "3.0.0", "servers": [{"url": "http://api.example.com"}], "paths": paths}
    check_url = AddressPolicy([]).check_url
    found = import_openapi(document, check_url=check_url)
    [moved], [skipped] = found.operations, found.skipped
    assert moved.tool["baseUrl"] == "https://api.example.com"
    assert "https instead" in moved.warnings[0]
    assert "private or reserved" in skipped["reason"]
    with pytest.raises(Invalid, match="baseUrl: The URL must use https"):
        import_openapi(document, base_url="http://api.example.com", check_url=check_url)


def test_an_operation_is_refused_though_a_near_twin_was_accepted():
    paths = ["/a", "/b", "/a?page=1", "/a?api_key=sk_live_123456", "/a" * 5000]
    document = {"openapi": "3.0.0", "paths": {path: {"get": {}} for path in paths}}
    found = import_openapi(document, base_url="https://api.example.com")
    assert [each.tool["path"] for each in found.operations] == paths[:3]
