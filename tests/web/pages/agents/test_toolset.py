from playwright.sync_api import expect

from tests.support.browser import expect_toast
from tests.support.tenants import data
from tests.support.wizard import BASICS, Wizard, confirm, fill_basics, go_on, jump, press, save_edit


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
    api.add_tool(endpoint.url, agent, toolName="look_up", toolDescription="Looks", path="/look")
    api.add_tool(endpoint.url, agentId=agent, path="/inline")

    def call(name):
        page.get_by_label("Tool", exact=True).select_option(name)
        expect(page.locator("#arguments")).to_contain_text(name.capitalize()[:4])
        page.get_by_role("button", name="Call tool").click()
        card = page.locator(".call", has_text=name[:4])
        expect(card).to_contain_text("Succeeded")
        log_id = card.get_by_role("link", name="View log").get_attribute("href").split("=")[1]
        return data(api.get(f"/dynamic-tool-logs/{log_id}"))["request"]["url"]

    page.goto(f"/playground?agent={agent}")
    assert call("look_up") == f"{endpoint.url}/look"
    assert call("book") == f"{endpoint.url}/inline"
    page.goto(f"/agents/{agent}/tools")
    expect(page.get_by_role("heading", name=endpoint.url)).to_be_visible()
    expect(page.get_by_text("Overridden")).to_have_count(1)
    page.get_by_role("button", name="Use the shared tool").click()
    page.get_by_role("button", name="Delete the inline tool").click()
    expect(page.get_by_text("No inline tools")).to_be_visible()
    assert api.log(api.invoke(agent))["request"]["url"] == f"{endpoint.url}/shared"


def test_a_shared_tool_cant_be_deleted_as_if_it_were_inline(site, api, agent, endpoint):
    tool_id = api.add_tool(endpoint.url, agent)["toolId"]
    assert site.post(f"/agents/{agent}/tools/{tool_id}/delete").status_code == 404
    assert api.invoke(agent)["success"]


def test_the_wizard_and_the_editor_undo_each_others_links(site, api, agent, endpoint):
    editor = f"/agents/{agent}/tools"
    wizard = Wizard(site)
    wizard.post("basics", {**BASICS, "effect": "write"})
    wizard.post("endpoint", {"url": endpoint.url})
    wizard.post("agents", {"agents": agent})
    assert wizard.post("verify", do="save:untested").headers["location"] == "/tools"
    tool_id = data(api.get("/shared-tools"))[0]["toolId"]
    assert f"{editor}/{tool_id}/unlink" in site.get(editor).text
    assert "Tool unlinked" in site.post(f"{editor}/{tool_id}/unlink", follow_redirects=True).text
    assert api.invoke(agent, toolName="find")["error"] == "tool_not_found"

    linked = site.post(f"{editor}/library", data={"tool": tool_id}, follow_redirects=True)
    assert "Tool linked" in linked.text
    wizard = Wizard(site, f"/tools/edit/client?id={tool_id}")
    assert f'value="{agent}" checked' in wizard.get("agents").text
    wizard.post("agents", {"agents": []})
    assert wizard.post("verify", do="save").headers["location"] == "/tools"
    assert "No shared tools are linked yet" in site.get(editor).text


def test_an_inline_tool_is_added_and_edited_in_the_wizard_and_deleted(page, api, agent, endpoint):
    page.goto(f"/agents/{agent}/tools")
    page.get_by_text("Add inline tool").click()
    page.get_by_role("link", name="Client tool").click()
    fill_basics(page, "look_up")
    go_on(page, "Endpoint")
    page.get_by_label("URL").fill(f"{endpoint.url}/look")
    jump(page, "Verify & Create")
    press(page, "Save tool")
    expect_toast(page, "Please verify the endpoint before saving")
    press(page, "Test Endpoint")
    expect(page.locator("#result")).to_contain_text("The test passed")
    press(page, "Save tool")
    expect(page.get_by_role("region", name="Inline tools")).to_contain_text(f"{endpoint.url}/look")
    assert api.invoke(agent, toolName="look_up")["success"]
    assert data(api.get("/shared-tools")) == []

    page.get_by_label("Edit look_up").click()
    page.get_by_label("Name", exact=True).fill("find")
    save_edit(page)
    page.get_by_label("Delete find").click()
    confirm(page)
    expect(page.get_by_text("No inline tools")).to_be_visible()
    assert api.invoke(agent, toolName="find")["error"] == "tool_not_found"


def test_withdrawing_the_feature_removes_cards_wizard_and_calls(open_page, tenant, agent, endpoint):
    tenant.api.add_tool(endpoint.url, agent)
    tenant.organization.name = tenant.organization.id
    tenant.organization.save(update_fields=["name"])
    page = open_page(tenant.add_user("admin", is_superadmin=True))

    def survey():
        offers = [
            words in page.request.get(path).text()
            for path, words in [
                ("/tools", "action-card"),
                (f"/agents/{agent}/tools", "Link from Library"),
                (f"/playground?agent={agent}", "Call tool"),
            ]
        ]
        wizard = page.request.get("/tools/new/client").status
        return offers, wizard, tenant.api.invoke(agent)["error"]

    assert survey() == ([True] * 3, 200, None)
    page.goto(f"/superadmin?q={tenant.organization.id}")
    page.get_by_role("switch", name="Dynamic tools").click()
    expect_toast(page, "Dynamic tools is off")
    assert survey() == ([False] * 3, 403, "tool_not_found")
    assert len(endpoint.requests) == 1
