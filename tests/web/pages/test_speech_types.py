"""Types in the pages: the agent's settings, the wizard's list and the log."""

from playwright.sync_api import expect

from tests.support.tenants import data, schema
from tests.support.tools import route
from tests.support.wizard import confirm, edit, jump


def test_a_new_agent_starts_in_the_viewers_zone(site, api):
    site.cookies.set("timezone", "America/Chicago")
    site.post("/agents/new", data={"name": "Desk"})
    assert [agent["timeZone"] for agent in data(api.get("/agents"))] == ["America/Chicago"]


def test_types_are_chosen_from_lists_and_the_log_shows_what_was_heard(page, api, agent, endpoint):
    page.goto(f"/agents/{agent}/voice")
    page.get_by_label("Country").select_option(label="United States")
    page.get_by_label("Currency").select_option("USD")
    with page.expect_event("load"):
        page.locator("button.primary").first.click()
    assert data(api.get(f"/agents/{agent}"))["currency"] == "USD"

    parameters = schema(phone="string", day={"type": "string", "format": "date"})
    tool = api.add_tool(endpoint.url, agent, parameterSchema=parameters)
    edit(page, tool)
    jump(page, "Request Body")
    types = page.locator("select[name$=type]:visible")
    expect(types.nth(1)).to_have_value("date-format")
    types.nth(0).select_option(label="Phone number")
    types.nth(1).select_option(label="Future date")
    jump(page, "Verify & Save")
    page.locator("[value='save:untested']").click()
    confirm(page)
    page.wait_for_url("**/tools")
    assert data(api.get(route(tool)))["parameterSchema"]["properties"]["day"]["x-when"] == "future"

    result = api.invoke(agent, {"phone": "four one five, triple five, oh one double oh"})
    page.goto(f"/logs/{result['logId']}")
    expect(page.locator("tr", has_text="triple five")).to_contain_text("+14155550100")
