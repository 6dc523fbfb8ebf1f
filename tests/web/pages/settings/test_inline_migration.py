"""A run covers every organization, so these tests look only at their own."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP
from tests.support.tenants import Tenant, data
from tools_app.actions.inline_migration import migration_status


def test_the_migration_runs_from_the_superadmin_page(server, open_page, endpoint):
    tenant = Tenant(server, MARKUP)
    api, clashing = tenant.api, f"differs_{tenant.organization.id.lower()}"
    for path in ("/a", "/b"):
        agent = api.add_agent()
        api.add_tool(endpoint.url, agentId=agent)
        api.add_tool(endpoint.url, agentId=agent, toolName=clashing, path=path)
    page = open_page(tenant.add_user("admin", is_superadmin=True))
    page.goto("/superadmin")
    page.get_by_role("button", name="Dry run").click()
    row = page.get_by_role("row").filter(has_text=clashing)
    expect(row).to_contain_text("Their definitions differ in path")
    expect(row).to_contain_text(MARKUP)
    assert data(api.get("/shared-tools")) == []

    page.get_by_role("button", name="Run migration").click()
    page.get_by_role("button", name="Run it").click()
    expect(page.locator("#migration")).to_contain_text("Migration completed")
    assert [tool["toolName"] for tool in data(api.get("/shared-tools"))] == ["book"]


def test_an_org_admin_can_neither_see_nor_start_it(site):
    before = migration_status().started_at
    for method in ("GET", "POST"):
        assert site.request(method, "/superadmin/migration").status_code == 403
    assert migration_status().started_at == before
