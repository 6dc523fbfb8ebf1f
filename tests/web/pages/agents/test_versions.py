from playwright.sync_api import expect

from tests.support.browser import expect_toast
from tests.support.tenants import data


def test_an_agent_is_published_rolled_back_and_unpinned(page, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, path="/one")

    def edit(path):
        data(api.patch(f"/shared-tools/{tool['toolId']}", json={"path": path}))

    def called():
        assert api.invoke(agent)["success"]
        return endpoint.requests[-1].target

    page.goto(f"/agents/{agent}/versions")
    expect(page.get_by_text("book is untested")).to_be_visible()
    page.get_by_role("button", name="Publish version 1").click()
    expect(page.locator("#differences")).to_contain_text("the same as version 1")
    edit("/two")
    assert called() == "/one"
    page.get_by_role("link", name="Editor").click()
    expect(page.get_by_text("Version 1 is pinned")).to_be_visible()
    page.get_by_role("link", name="publish or unpin").click()
    expect(page.locator("#differences :is(del, ins)")).to_have_text(["/one", "/two"])
    page.get_by_role("button", name="Publish version 2").click()
    expect_toast(page, "Version 2 published")
    assert called() == "/two"

    page.get_by_label("Roll back to version 1").click()
    expect_toast(page, "Calls now run version 1")
    assert called() == "/one"
    edit("/three")
    page.get_by_role("button", name="Unpin").click()
    expect_toast(page, "Calls now run your latest edits")
    assert called() == "/three"


def test_publishing_without_pinning_leaves_calls_live(site, api, agent):
    site.post(f"/agents/{agent}/versions/publish")
    assert [v["isLive"] for v in data(api.get(f"/agents/{agent}/versions"))] == [False]
    assert site.get(f"/agents/{agent}/versions?compare=2").status_code == 404
    assert site.post(f"/agents/{agent}/versions/{10**30}/pin").status_code == 400


def test_the_playground_tests_edits_that_callers_dont_get_yet(page, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, path="/published")["toolId"]
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    edits = {"path": "/edited", "requiresConfirmation": True}
    data(api.patch(f"/shared-tools/{tool}", json=edits))
    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Try in playground").click()
    page.get_by_role("button", name="Call tool").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".call")).to_contain_text("Succeeded")
    with page.expect_navigation():
        page.get_by_label("Version").select_option("Version 1 (pinned)")
    page.get_by_role("button", name="Call tool").click()
    expect(page.locator(".call")).to_contain_text("Succeeded")
    api.invoke(agent)
    assert [sent.target for sent in endpoint.requests] == ["/edited", "/published", "/published"]


def test_the_playground_explains_a_version_that_isnt_there(site, agent):
    asked = {"live": 200, "1": 404, "newest": 400, "9" * 30: 400}
    assert {
        v: site.get(f"/playground?agent={agent}&version={v}").status_code for v in asked
    } == asked
