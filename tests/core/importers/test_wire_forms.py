"""Imported tools send what their API expects, in the forms that importers often get wrong."""

import json
from email import message_from_bytes

import pytest

from oktivo.core.errors import Invalid
from oktivo.core.importers import import_curl, import_openapi, parameterize, sample_values
from oktivo.core.results import CallFailure
from tests.core.importers.documents import (
    FORM,
    TEXT,
    body,
    document,
    fields,
    only,
    parameter,
    ref,
    sent_json,
)
from tests.support.importers import build

URL = "https://api.example.com"
NUMBER = {"type": "integer"}
MULTIPART = "multipart/form-data"
BOUNDARY = "----WebKitFormBoundaryQx7Tz2"


def parts(request):
    head = f"Content-Type: {dict(request.headers)['Content-Type']}\r\n\r\n".encode()
    return [
        (part.get_param("name", header="content-disposition"), part["Content-Type"], part._payload)
        for part in message_from_bytes(head + request.body).get_payload()
    ]


def browser_form(value, end=r"\r\n"):
    lines = [f"--{BOUNDARY}", 'Content-Disposition: form-data; name="a"', "", value]
    data = end.join([*lines, f"--{BOUNDARY}--", ""])
    header = f"Content-Type: {MULTIPART}; boundary={BOUNDARY}"
    return import_curl(f"curl {URL} -H '{header}' --data-raw $'{data}'").tool


@pytest.mark.parametrize("end", [r"\r\n", r"\n"])
def test_a_browsers_form_has_one_boundary_in_its_header_and_body(end):
    request = build(browser_form("1", end))
    assert parts(request) == [("a", None, "1")]
    assert request.body.endswith(f"\r\n--{BOUNDARY}--\r\n".encode())


def test_a_value_cannot_add_a_part_to_a_browsers_form():
    with pytest.raises(CallFailure):
        build(browser_form("{{note}}"), {"note": f"x\r\n--{BOUNDARY}\r\n"})


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (r"curl URL/Guests(\'g4\')", "/Guests('g4')"),
        (r"curl URL/Guests\(\'g4\')/Stays(2) -X GET", "/Guests('g4')/Stays(2)"),
        ("curl URL/Guests('g4')", "/Guests('g4')"),
        ("curl URL/Stays(guest='g4',night=2)", "/Stays(guest='g4',night=2)"),
        ("curl URL/a?f=and(eq(a,1),not(b))", "/a?f=and(eq(a,1),not(b))"),
        (r"found=$(curl URL/Guests(\'g4\'))", "/Guests('g4')"),
        ("found=$(curl 'URL/a(')", "/a("),
    ],
)
def test_brackets_in_an_unquoted_url_are_kept(command, path):
    assert build(import_curl(command.replace("URL", URL)).tool).url == URL + path


def test_a_form_field_keeps_its_type_and_a_json_parts_values_can_be_parameters():
    form = """-F 'claim={"policy":"P1"};type=application/json' -F 'b=x;type=text/csv' -F c=1"""
    imported = import_curl(f"curl {URL} {form}")
    assert imported.warnings == []
    assert parts(build(imported.tool)) == [
        ("claim", "application/json", '{"policy":"P1"}'),
        ("b", "text/csv", "x"),
        ("c", None, "1"),
    ]
    tool, name, _ = parameterize(imported.tool, sample_values(imported.tool)[0].place)
    assert json.loads(parts(build(tool, {name: 'P"2'}))[0][2]) == {"policy": 'P"2'}


def test_a_repeated_json_part_is_sent_twice():
    form = "-F 'a=[1];type=application/json' -F 'a=[2];type=application/json'"
    sent = parts(build(import_curl(f"curl {URL} {form}").tool))
    assert sent == [("a", "application/json", "[1]"), ("a", "application/json", "[2]")]


def test_a_documents_multipart_fields_have_their_media_types():
    encoding = {"rows": {"contentType": "text/csv"}}
    tool = only(body(fields(claim=fields(a=TEXT), rows=TEXT), MULTIPART, encoding=encoding)).tool
    sent = parts(build(tool, {"claim": '{"a":"1"}', "rows": "x"}))
    assert sent == [("claim", "application/json", '{"a":"1"}'), ("rows", "text/csv", "x")]


@pytest.mark.parametrize("discriminator", ["kind", {"propertyName": "kind"}])
def test_the_fields_of_a_parents_children_can_be_sent(discriminator):
    schemas = {
        "Pet": {**fields(kind=TEXT), "required": ["kind"], "discriminator": discriminator},
        "Dog": {"allOf": [ref("Pet"), {**fields(bark=TEXT, pal=ref("Pet")), "required": ["bark"]}]},
        "Pug": {"allOf": [ref("Dog"), fields(snore=TEXT)]},
        "Cat": {"allOf": [ref("Pet"), fields(lives=NUMBER)]},
    }
    cat, pug = {"kind": "Cat", "lives": 9}, {"kind": "Pug", "bark": "a", "snore": "b"}
    direct = only(body(ref("Pet")), schemas=schemas)
    assert [sent_json(direct, pet) for pet in (cat, pug)] == [cat, pug]
    assert "Cat (with lives)" in direct.tool["parameterSchema"]["properties"]["kind"]["description"]
    nested = only(body(fields(pets={"type": "array", "items": ref("Pet")})), schemas=schemas)
    assert sent_json(nested, {"pets": [cat, pug]}) == {"pets": [cat, pug]}
    dog = only(body(ref("Dog")), schemas=schemas)
    assert dog.tool["parameterSchema"]["properties"].keys() == {"kind", "bark", "pal", "snore"}


@pytest.mark.parametrize("others", [True, {}, NUMBER])
def test_a_body_that_allows_other_keys_sends_them(others):
    operation = only(body({**fields(a=TEXT), "additionalProperties": others}), "/a/{id}")
    assert sent_json(operation, {"id": "7", "a": "x", "b-c": 2}) == {"a": "x", "b-c": 2}
    clashing = only(body({**fields(id=TEXT), "additionalProperties": others}), "/a/{id}")
    assert sent_json(clashing, {"id": "7", "body": {"id": "8", "b": 2}}) == {"id": "8", "b": 2}


def test_an_open_body_keeps_its_credential_from_the_model():
    schema = {**fields(api_key=TEXT, a=TEXT), "required": ["api_key"], "additionalProperties": True}
    operation = only(body(schema))
    assert list(operation.tool["parameterSchema"]["properties"]) == ["a"]
    assert "other keys" in operation.warnings[-1]


@pytest.mark.parametrize("media", ["application/json", "application/x+json", FORM, MULTIPART])
def test_an_optional_body_is_left_out_or_sent_with_its_required_fields(media):
    operation = body({**fields(reason=TEXT, note=TEXT), "required": ["reason"]}, media)
    operation["requestBody"]["required"] = False
    tool = only(operation).tool
    assert (build(tool, {}).body, build(tool, {}).headers) == (None, ())
    assert b"moved" in build(tool, {"reason": "moved"}).body
    with pytest.raises(CallFailure):
        build(tool, {"note": "x"})


def test_an_update_warns_that_null_clears_nothing_until_it_is_set_to():
    patch = {"/a": {"patch": body(fields(owner={**TEXT, "nullable": True}, name=TEXT))}}
    [operation] = import_openapi(document({}, paths=patch)).operations
    [warning] = operation.warnings
    assert "won't clear owner," in warning
    assert "sendNull" in warning
    cleared = build({**operation.tool, "sendNull": ["owner"]}, {"owner": None})
    assert json.loads(cleared.body) == {"owner": None}


LOCAL, MOMENT = "2031-06-11T15:00:00", {**TEXT, "format": "date-time"}


@pytest.mark.parametrize(
    "operation",
    [
        body(fields(at={**MOMENT, "example": LOCAL})),
        body(fields(at={**MOMENT, "examples": [LOCAL]})),
        body({**fields(at=MOMENT), "example": {"at": LOCAL}}),
        body(fields(at=MOMENT), examples={"one": {"value": {"at": LOCAL}}}),
        {"parameters": [parameter("at", "query", MOMENT, example=LOCAL)]},
    ],
)
def test_a_time_whose_example_has_no_offset_is_sent_without_one(operation):
    tool = only(operation).tool
    request = build(tool, {"at": LOCAL})
    assert LOCAL in request.url.replace("%3A", ":") + (request.body or b"").decode()
    assert LOCAL in tool["parameterSchema"]["properties"]["at"]["description"]
    with pytest.raises(CallFailure):
        build(tool, {"at": LOCAL + "Z"})


def test_a_time_whose_example_has_an_offset_keeps_its_format():
    tool = only(body(fields(at={**MOMENT, "example": LOCAL + "Z"}))).tool
    assert tool["parameterSchema"]["properties"]["at"] == MOMENT


def test_an_exploded_objects_keys_join_the_query_and_replace_none_of_its_own():
    free = parameter("filter", "query", {"type": "object"})
    tool = only({"parameters": [free, parameter("page", "query")]}).tool
    request = build(tool, {"filter": {"fuel": "petrol", "a&b": [1, 2], "page": "9"}, "page": "1"})
    assert request.url.endswith("/a?fuel=petrol&a%26b=1&a%26b=2&page=1")
    mixed = parameter("filter", "query", {**fields(make=TEXT), "additionalProperties": True})
    request = build(only({"parameters": [mixed]}).tool, {"make": "a", "filter": {"fuel": "b"}})
    assert request.url.endswith("/a?make=a&fuel=b")


@pytest.mark.parametrize(("ids", "sent"), [([4, 5], "4,5"), (["a,b", "c/d"], "a%2Cb,c%2Fd")])
def test_a_list_in_a_path_is_joined_by_commas_and_its_items_are_escaped(ids, sent):
    listed = parameter("ids", "path", {"type": "array", "items": {"type": ["integer", "string"]}})
    tool = only({"parameters": [listed]}, "/rooms/{ids}").tool
    assert build(tool, {"ids": ids}).url.endswith(f"/rooms/{sent}")


@pytest.mark.parametrize(
    ("kind", "written", "kept"),
    [
        (NUMBER, {"maximum": "400", "minimum": " 0"}, {"maximum": 400, "minimum": 0}),
        (NUMBER, {"minimum": "1.5", "exclusiveMinimum": "true"}, {"exclusiveMinimum": 1.5}),
        (NUMBER, {"exclusiveMaximum": "1e3"}, {"exclusiveMaximum": 1000}),
        (TEXT, {"maxLength": "8", "minLength": 2.0}, {"maxLength": 8, "minLength": 2}),
        (NUMBER, {"maximum": "1,000"}, {}),
    ],
)
def test_a_limit_written_as_text_is_kept_or_warned_of(kind, written, kept):
    operation = only(body(fields(a=kind | written)))
    assert operation.tool["parameterSchema"]["properties"]["a"] == kind | kept
    assert operation.warnings == ([] if kept else ["Left out a limit that isn't a number at a"])


@pytest.mark.parametrize(
    ("schema", "arguments", "sent"),
    [
        ({"type": "object", "additionalProperties": TEXT}, {"body": {"a": "b"}}, {"a": "b"}),
        ({"type": "array", "items": TEXT}, {"body": ["a"]}, ["a"]),
        (fields(on={"type": "boolean"}), {"on": "false"}, {"on": False}),
    ],
)
def test_a_body_is_sent_with_its_own_type_and_no_wrapper(schema, arguments, sent):
    assert sent_json(only(body(schema)), arguments) == sent


def test_a_charset_an_equals_sign_and_a_comma_change_nothing_in_a_command():
    data = r'{"on":false,"code":"let a = \"b\";\nreturn { a };"}'
    header = "content-type: application/json; charset=UTF-8"
    request = build(import_curl(f"curl '{URL}?a=b,c' -H '{header}' -d '{data}'").tool)
    assert (request.url, request.body.decode()) == (f"{URL}/?a=b,c", data)


def test_a_document_copied_from_a_web_page_or_a_terminal_reads_the_same():
    text = 'openapi: 3.0.3\npaths:\n  /a:\n    get:\n      summary: "Look"\n'
    copied = text.replace(" ", "\xa0").replace("Look", r"\e[32mLook\e[0m")
    assert import_openapi(copied, base_url=URL) == import_openapi(text, base_url=URL)


def test_a_field_that_others_need_cannot_be_removed_alone():
    operation = body({**fields(reason=TEXT, note=TEXT), "required": ["reason"]})
    operation["requestBody"]["required"] = False
    tool = only(operation).tool
    del tool["parameterSchema"]["properties"]["reason"]
    with pytest.raises(Invalid, match="reason"):
        build(tool)


@pytest.mark.parametrize(
    ("schema", "value", "sent"),
    [
        ({"type": "boolean"}, True, "true"),
        ({"type": "array", "items": NUMBER}, [1, 2], "1,2"),
        (fields(role=TEXT), ["role", "admin"], "role,admin"),
    ],
)
def test_values_in_a_path_or_a_header_are_written_in_the_simple_style(schema, value, sent):
    declared = [parameter("a", "path", schema), parameter("b", "header", schema)]
    request = build(only({"parameters": declared}, "/{a}").tool, {"a": value, "b": value})
    assert (request.url.rpartition("/")[2], dict(request.headers)["b"]) == (sent, sent)
