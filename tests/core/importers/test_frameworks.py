"""OpenAPI as FastAPI, Swashbuckle, Spring, NestJS, Stripe, Google and converters write it."""

import pytest

from oktivo.core.importers import import_openapi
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

NUMBER = {"type": "integer"}
MULTIPART = "multipart/form-data"


def optional(schema, **more):
    return {"anyOf": [schema, {"type": "null"}], **more}


def properties_of(operation):
    return operation.tool["parameterSchema"]["properties"]


def test_a_schema_or_null_is_read_as_that_schema():
    form = fields(scan=optional({**TEXT, "format": "binary"}), size=optional(NUMBER, default=5))
    declared = [parameter("filter", "query", optional(fields(city=TEXT)))]
    operation = only({"parameters": declared, **body(form, MULTIPART)})
    size = {"type": ["integer", "null"], "default": 5}
    assert properties_of(operation) == {"city": TEXT, "size": size}
    assert "Left out scan" in operation.warnings[0]


def test_an_optional_reference_to_itself_is_cut():
    operation = only(body(ref("Node")), schemas={"Node": fields(next=optional(ref("Node")))})
    assert "refers to itself" in operation.warnings[0]
    chain = {"next": {"next": {"next": {}}}}
    assert sent_json(operation, chain) == chain


def test_a_generated_operation_id_loses_its_path_and_method():
    operation = only({"operationId": "add_item_items__item_id__post"}, "/items/{item_id}")
    assert operation.tool["toolName"] == "add_item"


def test_plain_json_is_preferred_to_its_other_names():
    names = ("application/json-patch+json", "text/json", "application/json", "application/*+json")
    content = {name: {"schema": fields(a=TEXT)} for name in names}
    tool = only({"requestBody": {"content": content}}).tool
    assert build(tool).headers == (("Content-Type", "application/json"),)


@pytest.mark.parametrize(
    "path",
    [
        "/a/{id:[0-9]{1,9}}",
        "/a/{Id}",
        "/a/{id?}",
        "/a/{+id}",
        "/a/{id=*}",
        "/a/:id",
        "/a/{id}{?q}",
        "/a/{id}?q={q}",
    ],
)
def test_a_path_is_read_however_its_framework_writes_variables(path):
    declared = [parameter("id", "path", NUMBER), parameter("q", "query")]
    operation = only({"parameters": declared}, path)
    assert properties_of(operation) == {"id": NUMBER, "q": TEXT}
    assert build(operation.tool, {"id": 7, "q": "x"}).url == "https://example.com/v1/a/7?q=x"


def test_an_endless_path_is_skipped_before_it_is_read():
    assert "over 1,000" in import_openapi(document({}, "{" * 100_000)).skipped[0]["reason"]


def test_a_resource_name_keeps_its_slashes():
    tool = only({"parameters": [parameter("name", "path")]}, "/{name=shelves/*/books/*}:lend").tool
    url = build(tool, {"shelves_id": "1", "books_id": "2"}).url
    assert url == "https://example.com/v1/shelves/1/books/2:lend"


def test_a_list_that_may_be_empty_text_is_still_sent_with_brackets():
    schema = fields(rates={"anyOf": [LIST, {**TEXT, "enum": [""]}]})
    tool = only(body(schema, FORM, encoding={"rates": {"style": "deepObject"}})).tool
    assert pairs(build(tool, {"rates": ["a", "b"]}).body.decode()) == pairs("rates[]=a&rates[]=b")


def test_a_form_that_can_have_no_fields_is_no_body():
    request = build(only(body({**fields(), "additionalProperties": False}, FORM)).tool)
    assert (request.headers, request.body) == ((), None)


def test_an_object_in_a_multipart_body_is_one_part_of_json():
    operation = only(body(fields(meta=fields(a=TEXT)), MULTIPART))
    assert "with the fields a" in properties_of(operation)["meta"]["description"]
    assert (
        b'Content-Type: application/json\r\n\r\n{"a":"1"}'
        in build(operation.tool, {"meta": '{"a":"1"}'}).body
    )


def test_two_choices_joined_by_all_of_keep_the_fields_of_both():
    both = {"allOf": [{"oneOf": [fields(**{n: TEXT}) for n in names]} for names in ("ab", "cd")]}
    value = {"a": "1", "d": "2"}
    assert sent_json(only(body(both)), value) == value
    assert sent_json(only(body(fields(inner=both))), {"inner": value}) == {"inner": value}


def test_choices_joined_in_a_cycle_still_give_a_small_tool():
    schemas = {"S": {"allOf": [{"oneOf": [ref("S"), fields(**{n: TEXT})]} for n in "ab"]}}
    assert only(body(fields(top=ref("S"))), schemas=schemas).tokens < 10_000


def test_a_body_known_only_by_its_example_can_still_be_sent():
    operation = only(body(None, example={"seats": 2}))
    assert '{"seats":2}' in properties_of(operation)["body"]["description"]
    assert sent_json(operation, {"body": {"seats": 3}}) == {"seats": 3}
    assert sent_json(operation, {}) == {}


def test_a_raw_body_field_is_the_whole_body():
    assert sent_json(only(body(fields(RAW_BODY=LIST))), {"body": ["a"]}) == ["a"]


def test_a_version_in_the_query_or_in_accept_is_always_sent():
    declared = [
        parameter("api-version", "query", {**TEXT, "default": "1.0"}),
        parameter("Accept", "header", {**TEXT, "default": "application/vnd.a.v2+json"}),
    ]
    request = build(only({"parameters": declared}).tool)
    assert request.url.endswith("?api-version=1.0")
    assert request.headers == (("Accept", "application/vnd.a.v2+json"),)


def test_a_name_in_another_script_is_kept_for_the_model_to_read():
    assert properties_of(only(body(fields(名前=TEXT))))["value"]["description"] == "名前"


def test_a_key_described_as_your_api_key_is_never_the_models_to_fill():
    key = parameter("key", "query", required=True, description="Your API key")
    assert only({"parameters": [key]}).tool["query"][0]["value"] == "{{secrets.key}}"
    assert "key" in properties_of(only({"parameters": [{**key, "description": "A setting"}]}))


@pytest.mark.parametrize(
    ("scheme", "warning"),
    [
        ({"type": "http", "scheme": "digest"}, "needs the security scheme main"),
        ({"type": "apiKey", "in": "cookie", "name": "sid"}, "as sid=value"),
    ],
)
def test_what_the_proposed_connection_cannot_do_alone_is_a_warning(scheme, warning):
    assert warning in only({}, schemes={"main": scheme}, security=[{"main": []}]).warnings[0]
