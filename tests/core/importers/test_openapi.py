import json

import pytest

from oktivo.core.errors import Invalid
from oktivo.core.importers import import_openapi
from oktivo.core.results import CallFailure
from tests.core.importers.documents import (
    FORM,
    LIST,
    TEXT,
    body,
    document,
    fields,
    only,
    parameter,
    ref,
    sent_json,
)
from tests.support.importers import build, pairs


def test_a_schema_that_refers_to_itself_is_cut_with_a_warning():
    category = fields(name=TEXT, children={"type": "array", "items": ref("Category")})
    operation = only(body(ref("Category")), schemas={"Category": category})
    assert "$ref" not in json.dumps(operation.tool)
    assert "refers to itself" in operation.warnings[0]
    assert "children" in operation.warnings[0]
    tree = {"name": "a", "children": [{"name": "b", "children": [{"name": "c", "children": []}]}]}
    assert sent_json(operation, tree) == tree


@pytest.mark.parametrize(
    "link",
    [
        lambda below: fields(**dict.fromkeys("abcdefghij", below)),
        lambda below: {"allOf": [below, dict(below), fields(a=below)]},
        lambda below: {"oneOf": [below, dict(below), {"type": "array", "items": below}]},
        lambda below: {"type": "array", "items": below},
        lambda below: below,
    ],
)
def test_references_that_fan_out_or_run_deep_give_a_small_tool(link):
    schemas = {f"S{n}": link(ref(f"S{n + 1}")) for n in range(2000)} | {"S2000": TEXT}
    operation = only(body(fields(top=ref("S0"))), schemas=schemas)
    assert operation.tokens < 10_000
    assert "top" in operation.warnings[0]


def test_all_of_is_merged_and_read_only_fields_are_left_out():
    base = {**fields(id={**TEXT, "readOnly": True}, name=TEXT), "required": ["id", "name", "gone"]}
    merged = {"allOf": [ref("Base"), fields(age={"type": "integer"}, name={"maxLength": 3})]}
    schema = only(body(merged), schemas={"Base": base}).tool["parameterSchema"]
    assert schema["properties"] == {"name": {**TEXT, "maxLength": 3}, "age": {"type": "integer"}}
    assert schema["required"] == ["name"]


def test_a_null_that_the_api_requires_is_sent():
    nullable = {**TEXT, "enum": ["x"], "nullable": True}
    operation = only(body({**fields(a=nullable, b=nullable), "required": ["a"]}))
    assert sent_json(operation, {"a": None, "b": None}) == {"a": None}


def test_a_body_with_variants_takes_the_fields_of_each():
    variants = [{**fields(kind={"const": k}, **{k: TEXT}), "required": ["kind", k]} for k in "ab"]
    operation = only(body({"oneOf": variants}))
    assert sent_json(operation, {"kind": "b", "b": "1"}) == {"kind": "b", "b": "1"}
    with pytest.raises(CallFailure):
        build(operation.tool, {"kind": "c"})


def test_keywords_of_older_versions_and_careless_authors_are_mended():
    written = fields(
        n={"type": "number", "minimum": 0, "exclusiveMinimum": True, "format": "float"},
        code={**TEXT, "enum": [1, 2], "pattern": "(?=x)"},
        bare={"type": "array"},
    )
    operation = only(body(written))
    assert operation.tool["parameterSchema"]["properties"] == {
        "n": {"type": "number", "exclusiveMinimum": 0},
        "code": {**TEXT, "enum": ["1", "2"]},
        "bare": {"type": "array", "items": {}},
    }
    assert "pattern" in operation.warnings[0]


def test_awkward_and_shared_names_are_safe_for_the_model_and_kept_on_the_wire():
    declared = [parameter("page[size]", "query"), parameter("X-Trace-Id", "header")]
    written = {"parameters": declared, **body(fields(**{"id": TEXT, "@type": TEXT, "now": TEXT}))}
    names = ("id", "page_size", "x_trace_id", "body_id", "type", "now_value")
    arguments = dict(zip(names, "123456", strict=True))
    request = build(only(written, "/a/{id}").tool, arguments)
    assert request.url == "https://example.com/v1/a/1?page%5Bsize%5D=2"
    assert ("X-Trace-Id", "3") in request.headers
    assert json.loads(request.body) == {"id": "4", "@type": "5", "now": "6"}


@pytest.mark.parametrize(
    ("schema", "style", "arguments", "query"),
    [
        (LIST, {}, {"q": ["a", "b"]}, "q=a&q=b"),
        (LIST, {"explode": False}, {"q": ["a", "b"]}, "q=a,b"),
        (LIST, {"style": "pipeDelimited"}, {"q": ["a", "b"]}, "q=a|b"),
        (LIST, {"style": "spaceDelimited"}, {"q": ["a", "b"]}, "q=a b"),
        (LIST, {"style": "deepObject"}, {"q": ["a", "b"]}, "q[]=a&q[]=b"),
        (fields(x=TEXT), {"style": "deepObject"}, {"q": {"x": "1"}}, "q[x]=1"),
        (fields(x=TEXT), {"explode": False}, {"q": {"x": "1"}}, "q=x,1"),
        (fields(x=TEXT), {}, {"x": "1"}, "x=1"),
    ],
)
def test_a_query_parameter_is_sent_in_its_style(schema, style, arguments, query):
    tool = only({"parameters": [parameter("q", "query", schema, **style)]}).tool
    assert pairs(build(tool, arguments).url.partition("?")[2]) == pairs(query)


def test_a_nested_form_is_sent_with_brackets():
    schema = fields(address=fields(city=TEXT, lines=LIST), expand=LIST, to=LIST)
    tool = only(body(schema, FORM, encoding={"expand": {"style": "deepObject"}})).tool
    address = {"city": "Bonn", "lines": ["a", "b"]}
    request = build(tool, {"address": address, "expand": ["a"], "to": ["1", "2"]})
    nested = "address[city]=Bonn&address[lines][]=a&address[lines][]=b"
    assert pairs(request.body.decode()) == pairs(f"{nested}&expand[]=a&to=1&to=2")


@pytest.mark.parametrize(("schema", "value"), [(LIST, ["a"]), ({"type": "object"}, {"a": 1})])
def test_a_body_without_named_fields_is_one_parameter(schema, value):
    operation = only(body(schema, "application/vnd.api+json"))
    assert sent_json(operation, {"body": value}) == value
    assert operation.tool["headers"][0]["value"] == "application/vnd.api+json"


def test_swagger_2_has_its_own_servers_styles_and_forms():
    declared = [{"name": "ids", "in": "query", **LIST}, {"name": "a", "in": "formData", **TEXT}]
    swagger = {"swagger": "2.0", "host": "example.com", "basePath": "/v2", "schemes": ["https"]}
    imported = import_openapi({**swagger, "paths": {"/a": {"put": {"parameters": declared}}}})
    request = build(imported.operations[0].tool, {"ids": ["1", "2"], "a": "b"})
    assert (request.url, request.body) == ("https://example.com/v2/a?ids=1,2", b"a=b")


@pytest.mark.parametrize(
    ("scheme", "auth"),
    [
        ({"type": "http", "scheme": "Bearer"}, {"type": "bearer"}),
        ({"type": "http", "scheme": "basic"}, {"type": "basic"}),
        ({"type": "apiKey", "in": "query", "name": "k"}, {"type": "api_key", "queryName": "k"}),
        (
            {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
            {"type": "oauth2", "tokenUrl": "https://example.com/token", "scope": "read"},
        ),
    ],
)
def test_a_connection_is_proposed_from_the_scheme_in_use(scheme, auth):
    schemes = {"unused": {"type": "apiKey", "in": "header", "name": "Old"}, "used": scheme}
    written = document({}, schemes=schemes, security=[{"used": ["read"]}], info={"title": "Shop"})
    proposal = {"name": "Shop", "origins": ["https://example.com"], "auth": auth}
    assert import_openapi(written).connection == proposal


def test_a_credential_is_never_the_models_to_fill():
    schemes = {name: {"type": "apiKey", "in": "header", "name": name} for name in ("App", "Sig")}
    names = ("app", "Authorization", "X-Session-Token")
    declared = [parameter(name, "header", required=True) for name in names]
    operation = only({"parameters": declared}, schemes=schemes, security=[{"App": [], "Sig": []}])
    assert operation.tool["parameterSchema"]["properties"] == {}
    assert operation.tool["headers"] == [
        {"key": "X-Session-Token", "value": "{{secrets.x_session_token}}"},
        {"key": "Sig", "value": "{{secrets.sig}}"},
    ]


@pytest.mark.parametrize(
    ("server", "options", "expected"),
    [
        (
            {"url": "https://{r}.a.com", "variables": {"r": {"default": "eu"}}},
            {},
            "https://eu.a.com",
        ),
        ({"url": "/v3"}, {"source_url": "https://a.com/docs/api.json?x=1"}, "https://a.com/v3"),
        ({"url": "/v3"}, {"base_url": "https://b.com/"}, "https://b.com/v3"),
        ({"url": "https://a.com/v3"}, {"base_url": "https://b.com/v4"}, "https://b.com/v4"),
    ],
)
def test_the_base_url_comes_from_the_admin_the_server_or_the_source(server, options, expected):
    imported = import_openapi(document({}, servers=[server]), **options)
    assert imported.base_url == imported.operations[0].tool["baseUrl"] == expected


@pytest.mark.parametrize("servers", [[], [{"url": "/v3"}], [{"url": "https://{shop}.a.com"}]])
def test_without_a_usable_server_the_base_url_is_asked_for(servers):
    with pytest.raises(Invalid) as refusal:
        import_openapi(document({}, servers=servers))
    assert list(refusal.value.errors) == ["baseUrl"]


def test_what_cannot_be_imported_is_listed_with_its_reason_and_names_are_unique():
    upload = {**fields(scan={**TEXT, "format": "binary"}), "required": ["scan"]}
    paths = {
        "/a": {"head": {}, "put": body(TEXT, "application/xml"), "post": body(ref("Gone"))},
        "/b": {"post": body(upload, "multipart/form-data"), "put": body({"$ref": "b.yaml#/B"})},
        "/c/{id}": {
            "get": {"operationId": "getURL"},
            "put": {"operationId": "get-url"},
            "post": {},
        },
    }
    imported = import_openapi(document({}, paths=paths))
    causes = [
        "method",
        "application/xml",
        "isn't in the document",
        "uploads a file",
        "another file",
    ]
    for skipped, cause in zip(imported.skipped, causes, strict=True):
        assert cause in skipped["reason"]
    names = [each.tool["toolName"] for each in imported.operations]
    assert names == ["get_url", "get_url_2", "post_c_id"]


def test_a_version_header_is_pinned_and_not_the_models_choice():
    version = parameter("Shop-Version", "header", {"enum": ["1", "2"], "default": "2"})
    tool = only({"parameters": [version]}).tool
    assert tool["parameterSchema"]["properties"] == {}
    assert build(tool).headers == (("Shop-Version", "2"),)


def test_a_parameter_with_an_unknown_place_is_never_lost_silently():
    assert only({"parameters": [parameter("q", "Query ")]}).tool["query"][0]["key"] == "q"
    imported = import_openapi(document({"parameters": [parameter("q", "url")]}))
    assert '"q"' in imported.skipped[0]["reason"]
