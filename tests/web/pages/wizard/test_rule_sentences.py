"""Rules are made from sentences, with no JSON or JMESPath typed."""

import pytest
from playwright.sync_api import expect

from tests.support.tenants import data, schema
from tests.support.tools import route
from tests.support.wizard import Wizard, edit, jump, press, save_edit

FOUND = {"rule": "{{saved.id}}", "otherwise": "Call find first."}


@pytest.fixture
def find(api, agent, endpoint):
    endpoint.reply({"id": "P1", "phone": "+14155550100", "slots": [{"start": "9"}]})
    return api.add_tool(endpoint.url, agent, toolName="find", method="GET", saveFields={"id": "id"})


def test_a_person_builds_each_kind_of_rule_and_calls_obey_them(page, api, agent, endpoint, find):
    book = api.add_tool(endpoint.url, agent, parameterSchema=schema(slot="string"))
    edit(page, find)
    jump(page, "Verify & Save")
    press(page, "Test Endpoint")
    page.get_by_text("Remember for other tools").click()
    page.get_by_role("button", name="Remember slots[*].start").click()
    expect(page.locator(".saved-fields [aria-pressed=true]")).to_have_count(2)
    page.get_by_text("Whose reply it must be").click()
    press(page, "Add rule")
    page.locator("[name=replyRequires_text]").fill("phone")
    press(page, "Save changes")
    page.wait_for_url("**/tools")

    edit(page, book)
    jump(page, "Auth & Settings")
    page.get_by_text("When it may run").click()
    for sentence in ("Only after find has found id", "slot must be one that find offered (start)"):
        press(page, "Add rule")
        page.locator("[name=requires_sentence]").last.select_option(label=sentence)
    expect(page.locator("[name=requires_text]").last).to_be_hidden()
    page.get_by_text("Timeout, retries and limits").click()
    page.get_by_label("Most calls for one caller").fill("1")
    save_edit(page)

    def call(name, number="+14155550100", **arguments):
        caller = {"conversationId": "c", "variables": {"caller_number": number}}
        return api.invoke(agent, arguments, name, **caller)

    assert call("find", "+14155550199")["error"] == "rule_not_met"
    assert call("book", slot="9")["result"]["message"] == FOUND["otherwise"]
    assert call("find")["success"]
    assert call("book", slot="8")["result"]["message"] == "Choose only a slot that find gave."
    assert call("book", slot="9")["success"]
    assert data(api.get(route(book)))["maxCallsPerCaller"] == {"calls": 1, "hours": 24}


def test_an_agents_rule_spares_the_tool_that_it_waits_for(page, api, agent, find):
    page.goto(f"/agents/{agent}/voice")
    press(page, "Add rule")
    page.get_by_label("Except for these tools").fill("fnid")
    press(page, "Save")
    expect(page.get_by_text("This agent has no tool named fnid")).to_be_visible()
    page.get_by_label("Except for these tools").fill("")
    press(page, "Add rule")
    page.locator("[name=requires_sentence]").last.select_option(label="An expression, for experts")
    page.locator("[name=requires_text]").last.fill("{{user.id}}")
    press(page, "Save")
    expect(page.get_by_label("Except for these tools").first).to_have_value("find")
    first, second = data(api.get(f"/agents/{agent}"))["requires"]
    assert first == {**FOUND, "except": ["find"]}
    assert (second["rule"], second["except"]) == ("{{user.id}}", [])


def test_expressions_follow_a_renamed_parameter_but_never_take_it_for_the_caller(
    site, api, agent, endpoint
):
    def rules(name):
        rule = "{{" + name + "}} && {{caller_number}}"
        return {
            "requires": [{"rule": rule, "otherwise": "No."}],
            "failWhen": "a == {{" + name + "}}",
        }

    parameters = schema(slot="string", caller_number="string")
    tool = api.add_tool(endpoint.url, agentId=agent, parameterSchema=parameters, **rules("slot"))
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    cells = {"was": ["slot", "caller_number"], "name": ["time", "phone"], "type": ["string"] * 2}
    blank = {
        "required": ["no"] * 2,
        "description": ["Text"] * 2,
        "choices": [""] * 2,
        "schema": [""] * 2,
        "depth": ["0"] * 2,
    }
    wizard.post("body", {f"parameterSchema_{k}": v for k, v in (cells | blank).items()})
    wizard.post("verify", do="save:untested")
    saved = data(api.get(route(tool)))
    assert list(saved["parameterSchema"]["properties"]) == ["time", "phone"]
    assert {name: saved[name] for name in ("requires", "failWhen")} == rules("time")


def test_a_bad_expression_is_refused_beside_its_rule(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agentId=agent)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    row = {"requires_sentence": "", "requires_text": "'{{a}}' == 'b'", "requires_otherwise": ""}
    assert "is inside quotes" in wizard.post("settings", row).text
