import json

import pytest

from oktivo.core.errors import Invalid
from oktivo.core.importers import import_curl, parameterize, sample_values
from tests.support.importers import build, sent_by

TOOL = {"toolName": "book", "toolDescription": "Books", "baseUrl": "https://example.com"}


def parameterize_all(tool):
    arguments = {}
    for sample in reversed(sample_values(tool)):
        tool, name, arguments[name] = parameterize(tool, sample.place)
    return tool, arguments


def test_a_sample_becomes_a_typed_parameter_that_the_model_can_change():
    body = '{"guest": {"name": "Jo", "vip": false}, "seats": 2, "tags": ["a"], "day": "2030-01-31"}'
    tool = import_curl(f"curl https://example.com/v1/tables/42 --json '{body}'").tool
    tool, arguments = parameterize_all(tool)
    properties = tool["parameterSchema"]["properties"]
    assert {name: (each["type"], arguments[name]) for name, each in properties.items()} == {
        "path_value": ("string", "tables"),
        "table_id": ("string", "42"),
        "name": ("string", "Jo"),
        "vip": ("boolean", False),
        "seats": ("integer", 2),
        "tags": ("array", ["a"]),
        "day": ("string", "2030-01-31"),
    }
    assert properties["day"]["format"] == "date"
    request = build({**tool, "strict": True}, {**arguments, "table_id": "7", "vip": True})
    assert request.url == "https://example.com/v1/tables/7"
    assert json.loads(request.body)["guest"] == {"name": "Jo", "vip": True}


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "GET", "path": "/a%20b/7?x=1&x=007&zip=94107&p=1.50&q=a+b%26c&flag&e="},
        {"method": "GET", "baseUrl": "https://example.com/shops/9?now=true"},
        {"query": [{"key": "n", "value": 5}, {"key": "off", "value": "1", "enabled": False}]},
        {"bodyTemplate": '[{"a.b":1,"a":{"b":2.5}},[],[1,"x",null],{"z":null,"s":"],{"}]'},
        {"bodyType": "form", "bodyTemplate": "To=%2B1555\nmeta[id]=3&Body=a+b"},
        {"bodyType": "form", "bodyTemplate": '{"a": {"b": true}}'},
        {"bodyType": "multipart", "bodyTemplate": "a=x%26y"},
    ],
)
def test_with_its_samples_as_arguments_a_tool_sends_what_it_did_before(fields):
    tool, arguments = parameterize_all({**TOOL, **fields})
    assert arguments
    assert sample_values(tool) == []
    assert sent_by(tool, arguments) == sent_by({**TOOL, **fields})


def test_a_new_parameter_takes_no_name_that_is_in_use():
    tool = {
        **TOOL,
        "parameterSchema": '{"properties": {"id": {"type": "string"}}}',
        "bodyTemplate": '{"id": 1, "own": {{id}}, "clinic": "x", "from": "{{clinic}}"}',
    }
    assert [sample.name for sample in sample_values(tool)] == ["id_2", "clinic_2"]


def test_a_credential_or_a_half_typed_body_offers_no_sample():
    assert sample_values({**TOOL, "bodyTemplate": '{"api_key": "k"}'}) == []
    assert sample_values({**TOOL, "bodyTemplate": '{"a": 1, '}) == []
    with pytest.raises(Invalid, match="no sample value"):
        parameterize(TOOL, "path:0")


@pytest.mark.parametrize(
    ("path", "written", "value"),
    [
        ("/orders/450789469.json", "/orders/{{order_id}}.json", "450789469"),
        ("/orders/A7x.XML?full", "/orders/{{order_id}}.XML?full", "A7x"),
        ("/orders/7.geojson", "/orders/{{order_id}}.geojson", "7"),
        ("/orders/7:cancel", "/orders/{{order_id}}:cancel", "7"),
        ("/orders/:id.json", "/orders/{{id}}.json", ":id"),
        ("/Guests('g4')", "/Guests('{{guest_id}}')", "g4"),
        ("/Orders(42)", "/Orders({{order_id}})", "42"),
        ("/users/ana@room1.org", "/users/{{user_id}}", "ana@room1.org"),
        ("/users/ana.king", "/users/{{user}}", "ana.king"),
        ("/orders?customerId=42", "/orders?customerId={{customer_id}}", "42"),
        ("/orders?order_number=42", "/orders?order_number={{order_number}}", "42"),
        ("/orders?number_of_guests=4", "/orders?number_of_guests={{number_of_guests}}", 4),
    ],
)
def test_an_id_is_text_and_what_surrounds_it_stays(path, written, value):
    tool = {**TOOL, "method": "GET", "path": path}
    changed, name, sample = parameterize(tool, sample_values(tool)[-1].place)
    assert (changed["path"], sample) == (written, value)
    is_text = changed["parameterSchema"]["properties"][name]["type"] == "string"
    assert is_text == isinstance(value, str)


@pytest.mark.parametrize("value", [450789469, "9007199254740993", "123456789012345678901234"])
def test_a_number_in_json_is_text_once_a_client_would_round_it(value):
    tool, arguments = parameterize_all({**TOOL, "bodyTemplate": f'{{"order_id": {value}}}'})
    assert arguments == json.loads(build(tool, arguments).body) == {"order_id": value}
