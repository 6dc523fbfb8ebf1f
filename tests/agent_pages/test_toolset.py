from playwright.sync_api import expect

from tests.browser import expect_toast
from tests.tenants import data


def test_tools_are_linked_from_the_library_and_unlinked(page, api, agent, endpoint):
    for name in ("book", "cancel_booking", "look_up"):
        api.add_tool(endpoint.url, toolName=name, path=f"/{name}")
    page.goto(f"/agents/{agent}/tools")
    page.get_by_role("button", name="Add target").click()
    page.get_by_label("Number").fill("+1415")
    page.get_by_role("button", name="Link from Library").click()
    page.get_by_role("checkbox", name="look_up").check()
    page.get_by_label("Search the library").fill("Cancel book")
    expect(page.get_by_role("checkbox")).to_have_count(2)
    page.get_by_role("checkbox", name="cancel_booking").check()
    page.get_by_role("button", name="Link selected").click()
    expect_toast(page, "2 tools linked")
    rows = page.get_by_role("region", name="Linked from Library").locator(".tool")
    expect(rows.last).to_have_text(f"POST look_up Shared {endpoint.url}/look_up Unlink")
    assert api.invoke(agent, toolName="look_up")["success"]

    page.get_by_label("Unlink look_up").click()
    expect(rows).to_have_count(1)
    assert api.invoke(agent, toolName="look_up")["error"] == "tool_not_found"
    expect(page.get_by_label("Number")).to_have_value("+1415")


def test_an_inline_tool_wins_a_clash_until_the_shared_one_is_chosen(page, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, path="/shared")
    api.add_tool(endpoint.url, agent, toolName="look_up", path="/look")
    api.add_tool(endpoint.url, agentId=agent, path="/inline")

    def call(name):
        page.goto(f"/playground?agent={agent}")
        page.get_by_label("Tool", exact=True).select_option(name)
        page.get_by_role("button", name="Call tool").click()
        expect(page.locator(".call")).to_contain_text("Succeeded")
        log_id = page.get_by_role("link", name="View log").get_attribute("href").split("=")[1]
        return data(api.get(f"/dynamic-tool-logs/{log_id}"))["request"]["url"]

    assert call("look_up") == f"{endpoint.url}/look"
    assert call("book") == f"{endpoint.url}/inline"
    page.goto(f"/agents/{agent}/tools")
    expect(page.get_by_role("heading", name=endpoint.url)).to_be_visible()
    expect(page.get_by_text("Overridden")).to_have_count(1)
    page.get_by_role("button", name="Use the shared tool").click()
    page.get_by_role("button", name="Delete the inline tool").click()
    expect(page.get_by_text("No inline tools")).to_be_visible()
    assert call("book") == f"{endpoint.url}/shared"


def test_a_shared_tool_cant_be_deleted_as_if_it_were_inline(site, api, agent, endpoint):
    tool_id = api.add_tool(endpoint.url, agent)["toolId"]
    assert site.post(f"/agents/{agent}/tools/{tool_id}/delete").status_code == 404
    assert api.invoke(agent)["success"]
