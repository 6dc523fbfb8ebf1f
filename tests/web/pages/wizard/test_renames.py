"""A renamed parameter's placeholders follow it, however the step is left."""

import html
import re

import pytest

from tests.support.tenants import schema
from tests.support.wizard import Wizard
from tools_app.models import Tool


@pytest.fixture
def wizard(site, api, agent, endpoint):
    tool = api.add_tool(
        endpoint.url + "/{{shop}}",
        agentId=agent,
        path="/{{order}}",
        bodyTemplate='{"city": "{{to.city}}"}',
        parameterSchema=schema(shop="string", order="string", to=schema(city="string")),
        sensitiveParams=["order"],
    )
    return Wizard(site, f"/tools/edit/client?id={tool['toolId']}")


def read_form(response):
    form = {}
    page = response.text.partition("<template>")[0]
    for name, value in re.findall(r'name="(parameterSchema_\w+|page)" value="([^"]*)', page):
        form.setdefault(name, []).append(html.unescape(value))
    return form | {"parameterSchema_type": ["custom"] * 3, "parameterSchema_required": ["no"] * 3}


def name(wizard, form, *names, **fields):
    return wizard.post("body", {**form, "parameterSchema_name": names, **fields})


def assert_followed(wizard, api, agent, endpoint, shop, order, to):
    wizard.post("verify", do="save:untested")
    assert api.invoke(agent, {shop: "north", order: "A7", to: {"city": "Oslo"}})["success"]
    [sent] = endpoint.requests
    assert (sent.target, sent.json()) == ("/north/A7", {"city": "Oslo"})
    assert Tool.unscoped.get(agent_id=agent).spec.sensitive_params == (order,)


@pytest.mark.parametrize("next_step", ["body", "endpoint"])
def test_after_a_reload_or_back(wizard, api, agent, endpoint, next_step):
    form = read_form(wizard.get("body"))
    for typed in ("ord", "now", "ref"):
        name(wizard, form, "store", typed, "address", autosave=1)
    assert "{{order}}" not in wizard.get(next_step).text
    assert_followed(wizard, api, agent, endpoint, "store", "ref", "address")


@pytest.mark.parametrize("refused", ["12", "shop"])
def test_after_a_refused_name_is_corrected(wizard, api, agent, endpoint, refused):
    assert name(wizard, read_form(wizard.get("body")), "shop", refused, "to").status_code == 200
    name(wizard, read_form(wizard.get("body")), "shop", "ref", "to")
    assert_followed(wizard, api, agent, endpoint, "shop", "ref", "to")


def test_when_the_last_autosave_arrives_after_the_reload(wizard, api, agent, endpoint):
    form = read_form(wizard.get("body"))
    name(wizard, form, "shop", "re", "to", autosave=1)
    wizard.get("body")
    name(wizard, form, "shop", "ref", "to", autosave=1)
    assert_followed(wizard, api, agent, endpoint, "shop", "ref", "to")


def test_when_two_names_are_swapped(wizard, api, agent, endpoint):
    name(wizard, read_form(wizard.get("body")), "order", "shop", "to")
    assert_followed(wizard, api, agent, endpoint, "order", "shop", "to")


def test_in_the_json_editor(wizard, api, agent, endpoint):
    wizard.post("body", {"edited": ""}, do="editor:json")
    text = re.search(r'name="parameterSchema"[^>]*>([^<]*)', wizard.get("body").text)[1]
    for typed in ("", "r", "ref"):
        edited = html.unescape(text).replace('"order":', f'"{typed}":')
        wizard.post("body", {"parameterSchema": edited, "autosave": 1})
    assert_followed(wizard, api, agent, endpoint, "shop", "ref", "to")


def test_a_parameter_that_another_needs_is_still_needed_after_a_rename(site, api, agent, endpoint):
    rules = schema(a="string", b="string", c="string") | {"dependentRequired": {"a": ["b"]}}
    tool = api.add_tool(endpoint.url, agentId=agent, parameterSchema=rules)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    name(wizard, read_form(wizard.get("body")), "note", "reason", "c")
    wizard.post("verify", do="save:untested")
    assert not api.invoke(agent, {"note": "x"})["success"]
    assert api.invoke(agent, {"note": "x", "reason": "y"})["success"]
