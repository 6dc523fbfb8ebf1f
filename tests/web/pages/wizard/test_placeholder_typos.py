"""What only looks like a placeholder is never saved in silence."""

import pytest

from tests.support.tenants import schema
from tests.support.wizard import BASICS, Wizard
from tools_app.models import Tool

TOOL = {"toolName": "book", "toolDescription": "Books"}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("path", "/orders/{{order number}}"),
        ("path", "/{{id}}?at={{now | nosuch}}"),
        ("bodyTemplate", '{"at": "{{now | nosuch}}"}'),
        ("query", [{"key": "id", "value": "{{order-id}}"}]),
        ("headers", [{"key": "X-Shop", "value": "{{}}"}]),
    ],
)
def test_a_misspelt_placeholder_is_refused_in_a_url_or_header(api, endpoint, field, value):
    refused = api.post("/shared-tools", json={**TOOL, "baseUrl": endpoint.url, field: value})
    assert refused.status_code == 400
    assert "isn't a placeholder" in refused.json()["errors"][field][0]


@pytest.mark.parametrize(
    ("fields", "stray"),
    [
        ({"path": "/orders/{id}"}, "{id}"),
        ({"path": "/orders/%7Bid%7D"}, "{id}"),
        ({"path": "/orders/<id>"}, "<id>"),
        ({"path": "/orders/:id"}, ":id"),
        ({"path": "/orders/{{id}"}, "{{id}"),
        ({"query": [{"key": "{{name}}", "value": "1"}]}, "{{name}}"),
        ({"bodyTemplate": '{"a": "Order ${id}"}'}, "${id}"),
        ({"bodyType": "raw", "bodyTemplate": "<order><id></order>"}, "<id>"),
        ({"fixedParams": {"a": ["{{order number}}"]}}, "{{order number}}"),
        ({"parameterSchema": schema(a={"type": "string", "enum": ["{{shop}}"]})}, "{{shop}}"),
        ({"bodyTemplate": '{"a":{"b":{{id}}}}', "path": "/a:cancel/{{ user.id }}"}, None),
        ({"bodyTemplate": '{"query": "query Mine { orders{id} }"}'}, None),
        ({"bodyType": "raw", "bodyTemplate": "<id>{{id}}<br></id>"}, None),
        ({"query": [{"key": "where", "value": '{"a":{"b":1}}'}]}, None),
    ],
)
def test_any_other_look_alike_is_warned_of(api, endpoint, fields, stray):
    warnings = api.add_tool(endpoint.url, **fields)["warnings"]
    assert [each.partition(" is")[0] for each in warnings] == ([stray] if stray else [])


def test_the_wizard_warns_on_its_last_step(site, endpoint):
    wizard = Wizard(site)
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": endpoint.url + "/orders/{id}"})
    assert "{id} isn&#x27;t a placeholder" in wizard.get("verify").text


def test_a_stored_tool_that_would_now_be_refused_opens_runs_and_stops(site, api, agent, endpoint):
    tool = Tool.unscoped.get(id=api.add_tool(endpoint.url, agent)["toolId"])
    tool.fields["path"] = "/{{order number}}"
    tool.save()
    assert api.invoke(agent)["success"]
    wizard = Wizard(site, f"/tools/edit/client?id={tool.id}")
    assert "{{order number}} isn&#x27;t a placeholder" in wizard.get("verify").text
    site.post(f"/tools/{tool.id}/active")
    assert api.invoke(agent)["error"] == "tool_not_found"
