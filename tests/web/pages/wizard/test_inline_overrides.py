import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_toast
from tests.support.tenants import data
from tests.support.wizard import confirm, press


def test_switching_off_an_inline_tool_says_that_its_shared_copy_runs_and_offers_to_stop_both(
    page, site, api, agent, endpoint
):
    other = api.add_agent(name="Other")
    api.add_tool(endpoint.url, agent, other)
    api.add_tool(endpoint.url, agentId=agent)
    page.goto("/tools")
    row = page.get_by_role("row").filter(has=page.get_by_text("Inline", exact=True))
    expect(row).not_to_contain_text("in its place")
    row.get_by_role("switch").click()
    expect_toast(page, "the shared book runs in its place")
    expect(row).to_contain_text("still runs in its place")
    for path in ("/tools", f"/agents/{agent}/tools"):
        assert "Stop both" in site.get(path).text
    assert api.invoke(agent)["success"]

    press(page, "Stop both")
    confirm(page)
    expect_toast(page, "the shared one is unlinked")
    expect(row).not_to_contain_text("in its place")
    assert api.invoke(agent)["error"] == "tool_not_found"
    assert api.invoke(other)["success"]


def test_a_shared_tool_that_isnt_offered_is_not_said_to_run(site, api, endpoint):
    agent = api.add_agent(availableTools=[])
    api.add_tool(endpoint.url, agent)
    api.add_tool(endpoint.url, agentId=agent, isActive=False)
    assert "in its place" not in site.get("/tools").text


@pytest.mark.parametrize("holds_shared", [True, False])
def test_a_pinned_agent_is_told_what_its_version_runs(site, api, agent, endpoint, holds_shared):
    api.add_tool(endpoint.url, agent)
    inline = api.add_tool(endpoint.url, agentId=agent, isActive=not holds_shared)["toolId"]
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    switched = data(api.patch(f"/dynamic-tools/{inline}", json={"isActive": False}))
    assert api.invoke(agent)["success"] == holds_shared
    assert any("runs in its place" in each for each in switched["warnings"]) == holds_shared
    for path in ("/tools", f"/agents/{agent}/tools"):
        text = site.get(path).text
        assert ("Pin a version without it" in text, "Stop both" in text) == (holds_shared, False)
