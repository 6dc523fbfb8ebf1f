"""A tool can be built without typing JSON."""

import pytest
from playwright.sync_api import expect

from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result
from oktivo.web.pages.wizard.replies import offer_fields
from tests.support.tenants import data, schema
from tests.support.wizard import Wizard, edit, jump, press


def rows(field, columns, *cells):
    return {f"{field}_{name}": [row[i] for row in cells] for i, name in enumerate(columns.split())}


def open_edit(site, tool):
    return Wizard(site, f"/tools/edit/client?id={tool['toolId']}")


def save(wizard, api):
    assert wizard.save("save:untested")
    [saved] = data(api.get("/shared-tools"))
    return saved


def test_groups_and_lists_are_built_by_keyboard(page, site, api, agent, endpoint):
    edit(page, api.add_tool(endpoint.url, agent, parameterSchema=schema()))
    jump(page, "Request Body")
    press(page, "Add parameter")
    page.keyboard.type("Order lines\t")
    page.get_by_label("Parameter Type").select_option("groups")
    page.get_by_label("Parameter Name").last.fill("Product code")
    page.get_by_role("button", name="Add a field to it").press("Enter")
    page.keyboard.type("Size")
    page.get_by_label("Parameter Type").last.select_option("group")
    page.get_by_label("Parameter Name").last.fill("width")
    page.get_by_label("Parameter Type").last.select_option("number")
    press(page, "Add parameter")
    page.keyboard.type("Unwanted")
    page.get_by_label("Parameter Type").last.select_option("group")
    page.get_by_role("button", name="Remove parameter").nth(4).click()
    expect(page.get_by_label("Parameter Name")).to_have_count(4)
    jump(page, "Verify & Save")
    site.post(page.url, data={"do": "save:untested"})

    sent = {"order_lines": [{"product_code": "A7", "Size": {"width": 2.5}}]}
    assert api.invoke(agent, sent)["success"]
    assert endpoint.requests[-1].json() == sent
    assert not api.invoke(agent, {"order_lines": [{"product_code": "A7", "Size": {}}]})["success"]


def test_a_renamed_field_of_a_group_keeps_its_placeholder_and_its_mask(site, api, endpoint):
    tool = api.add_tool(
        endpoint.url,
        bodyTemplate='{"n": "{{patient.ssn}}"}',
        parameterSchema=schema(patient=schema(ssn="string")),
        sensitiveParams=["ssn"],
    )
    wizard = open_edit(site, tool)
    entered = rows(
        "parameterSchema",
        "name type required description choices was schema depth",
        ("person", "group", "no", "", "", "patient", '{"type": "object"}', "0"),
        ("Tax number", "string", "no", "", "", "patient.ssn", '{"type": "string"}', "1"),
    )
    wizard.post("body", entered)
    saved = save(wizard, api)
    assert saved["bodyTemplate"] == '{"n": "{{person.tax_number}}"}'
    assert saved["sensitiveParams"] == ["tax_number"]


def test_a_group_is_tested_field_by_field_or_whole(site, api, agent, endpoint):
    lines = {"type": "array", "items": schema(sku="string", size=schema(width="number"))}
    api.add_tool(endpoint.url, agent, parameterSchema=schema("lines", lines=lines))
    sent = {"caller-conversation_id": "c", "tool": "book", "test-argument.lines.sku": "A7"}
    for more in ({"test-argument.lines.size.width": "2"}, {"test-argument.lines": "[{}, {}]"}):
        shown = site.post(f"/playground/{agent}/call", data=sent | more).text
        assert 'name="test-argument.lines.size.width"' in shown
    assert [each.json()["lines"] for each in endpoint.requests] == [
        [{"sku": "A7", "size": {"width": 2}}],
        [{}, {}],
    ]


def test_a_list_is_tested_with_many_items_and_no_json(page, api, agent, endpoint):
    lines = {"type": "array", "items": schema(sku="string", size=schema(width="number"))}
    tool = api.add_tool(endpoint.url, agent, parameterSchema=schema("lines", lines=lines))
    page.goto(f"/tools/{tool['toolId']}/test")
    expect(page.get_by_label("lines, as JSON")).to_be_hidden()
    page.get_by_label("sku").fill("A7")
    for typed in ("", "B2"):
        page.get_by_role("button", name="Add another item").press("Enter")
        page.keyboard.type(typed)
    page.get_by_label("size.width").last.fill("3")
    press(page, "Test Endpoint")
    press(page, "Send it")
    expect(page.get_by_text("The test passed")).to_be_visible()
    [sent] = endpoint.requests
    assert sent.json()["lines"] == [{"sku": "A7"}, {"sku": "B2", "size": {"width": 3}}]
    expect(page.get_by_role("group", name="Item 2").get_by_label("sku")).to_have_value("B2")


def test_a_refused_step_puts_the_focus_on_what_is_missing(page):
    page.goto("/tools/new/client")
    page.get_by_label("Name", exact=True).fill("Book")
    page.get_by_label("Description").fill("Books a visit")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.get_by_role("radio", name="No, it only looks things up")).to_be_focused()


def test_fixed_values_are_plain_text(site, api, endpoint):
    wizard = open_edit(site, api.add_tool(endpoint.url))
    refused = wizard.post("body", rows("fixedValues", "key value type", ("n", "two", "number")))
    assert "Write a number for n" in refused.text
    entered = [("zip", "01234", "text"), ("n", " 2", "number"), ("new", "Yes", "flag")]
    wizard.post("body", rows("fixedValues", "key value type", *entered, ("tags", "[1]", "json")))
    assert save(wizard, api)["fixedParams"] == {"zip": "01234", "n": 2, "new": True, "tags": [1]}


@pytest.mark.parametrize(("typed", "answer"), [("It ships", "It ships"), ('{"a": 1}', {"a": 1})])
def test_a_mock_answer_is_text_or_json(site, api, endpoint, typed, answer):
    wizard = open_edit(site, api.add_tool(endpoint.url))
    fields = {"url": endpoint.url, "mock": "on"}
    assert "errorlist" in wizard.post("endpoint", {**fields, "mockResponse": '{"a": 1'}).text
    wizard.post("endpoint", {**fields, "mockResponse": typed})
    assert save(wizard, api)["mockResponse"] == answer


def test_a_value_in_the_url_becomes_a_parameter_on_the_same_step(page, api, endpoint):
    edit(page, api.add_tool(endpoint.url))
    jump(page, "Endpoint")
    page.get_by_label("URL", exact=True).fill(f"{endpoint.url}/orders/1042")
    page.locator("#suggestions").get_by_role("button", name="1042").click()
    expect(page.get_by_label("URL", exact=True)).to_have_value(
        endpoint.url + "/orders/{{order_id}}"
    )


def test_the_picker_offers_any_items_fields_and_admits_a_cut_list():
    spec = ToolSpec.parse({"toolName": "find", "toolDescription": "Finds"})
    reply = {"slots": [{"id": 0}, *({"id": n, "note": "x" * 50} for n in range(1, 5000))]}

    def offer(body):
        offered = offer_fields(spec, {"success": True, "response": {"body": body}, "result": body})
        return {each["path"]: each["value"] for each in offered["fields"]}

    assert offer(reply)["slots"] == "List of 5,000"
    assert offer(reply)["slots[*].id"] == "0, 1, 2, …"
    assert "slots[*].note" in offer(reply)
    assert offer(cut_result(reply))["slots"].startswith("List of at least ")
