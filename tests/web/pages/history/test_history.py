from playwright.sync_api import expect

from tests.support.browser import MARKUP, Site, assert_queries_dont_grow, expect_toast
from tests.support.tenants import data


def pin(api, agent):
    version = data(api.post(f"/agents/{agent}/versions"))["version"]
    data(api.patch(f"/agents/{agent}", json={"liveVersion": version}))


def confirm(page, button, answer):
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name=answer).click()


def test_history_shows_each_change_and_never_restores_over_an_unseen_one(
    page, api, agent, endpoint
):
    tool = api.add_tool(endpoint.url, agent, auth={"type": "bearer", "token": "sk-first-secret"})
    route = f"/shared-tools/{tool['toolId']}"
    pin(api, agent)
    data(api.patch(route, json={"toolDescription": MARKUP, "auth": {"token": "sk-next-secret"}}))
    page.goto(f"/tools/{tool['toolId']}/history")
    expect(page.locator("del")).to_have_text("Books")
    expect(page.locator("ins")).to_have_text(MARKUP)
    expect(page.get_by_text("A hidden value was replaced")).to_be_visible()
    expect(page.locator(".callout")).to_contain_text("Front desk (version 1)")
    assert "-secret" not in page.content()

    data(api.patch(route, json={"path": "/later"}))
    confirm(page, "Restore revision 1", "Restore")
    expect_toast(page, "Nothing was restored. Someone else has changed this tool")
    expect(page.locator("ins").first).to_have_text("/later")
    assert data(api.get(route))["path"] == "/later"
    confirm(page, "Restore revision 1", "Restore")
    expect_toast(page, "book is back as it was at revision 1")
    assert data(api.get(route))["toolDescription"] == "Books"


def test_a_deleted_tool_is_switched_off_in_its_pinned_version_and_restored(page, api, endpoint):
    agent = api.add_agent(name=MARKUP)
    tool = api.add_tool(endpoint.url, agent)
    pin(api, agent)
    data(api.delete(f"/shared-tools/{tool['toolId']}"))
    page.goto("/tools/deleted")
    expect(page.locator("tbody")).to_contain_text(f"Still running {MARKUP}")
    assert api.invoke(agent)["success"]
    confirm(page, "Switch off book", "Switch off")
    expect(page.locator("tbody")).to_contain_text("Switched off")
    assert api.invoke(agent)["error"] == "tool_not_found"

    namesake = api.add_tool(endpoint.url)
    page.get_by_role("button", name="Restore book").click()
    expect_toast(page, "rename or delete that one first")
    data(api.patch(f"/shared-tools/{namesake['toolId']}", json={"toolName": "other"}))
    page.get_by_role("button", name="Restore book").click()
    expect(page.get_by_text("No deleted tools")).to_be_visible()
    expect_toast(page, "still switched off")
    assert data(api.get(f"/agents/{agent}"))["linkedToolIds"] == [tool["toolId"]]


def test_a_long_change_shows_only_the_lines_around_it(site, api, endpoint):
    lines = [f"Line {number}" for number in range(900)]
    tool = api.add_tool(endpoint.url, toolDescription="\n".join(lines))
    lines[450] = "Another"
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"toolDescription": "\n".join(lines)}))
    shown = site.get(f"/tools/{tool['toolId']}/history").text
    assert (shown.count(">Line "), shown.count("<ins"), shown.count("<del")) == (7, 1, 1)


def test_those_who_cant_change_a_tool_see_its_history_but_cant_restore(server, tenant, endpoint):
    tool_id = tenant.api.add_tool(endpoint.url, openToAll=True)["toolId"]
    data(tenant.api.delete(f"/shared-tools/{tool_id}"))
    for role in ("viewer", "editor"):
        site = Site(server, tenant.add_user(role))
        for path in (f"/tools/{tool_id}/history", "/tools/deleted"):
            assert "book" in (shown := site.get(path).text)
            assert "hx-post" not in shown
        for verb in ("restore", "switch"):
            answer = site.post(f"/tools/deleted/{tool_id}/{verb}", data={"seen": 2})
            assert answer.status_code == 403


def test_queries_dont_grow_with_revisions_or_deleted_tools(tenant, api, agent, endpoint):
    def delete_one(number):
        tool = api.add_tool(endpoint.url, agentId=agent, toolName=f"tool_{number}")
        pin(api, agent)
        data(api.delete(f"/dynamic-tools/{tool['toolId']}"))

    def edit(number):
        data(api.patch(f"/shared-tools/{tool_id}", json={"path": f"/{number}"}))

    tool_id = api.add_tool(endpoint.url)["toolId"]
    assert_queries_dont_grow(tenant.admin, f"/tools/{tool_id}/history", edit)
    assert_queries_dont_grow(tenant.admin, "/tools/deleted", delete_one)
