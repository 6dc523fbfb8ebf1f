import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, Site, expect_toast
from tests.support.openapi_files import as_file, document, operation, start_import
from tests.support.tenants import Tenant, data

PAGE = "/tools/import/openapi"
NEW = {"connection": "new", "name": "Shop", "auth-type": "bearer", "auth-token": "sk-shop-secret"}


def names(api):
    return [tool["toolName"] for tool in data(api.get("/shared-tools"))]


def test_picked_operations_become_untested_tools_that_an_agent_runs(page, api, agent, endpoint):
    api.add_tool(endpoint.url, toolName="list_orders")
    page.goto(f"{PAGE}?agent={agent}")
    page.get_by_label("JSON or YAML file").set_input_files(as_file(document("/v1")))
    page.get_by_role("button", name="Read the document").click()
    expect(page.get_by_text("The document names no full server address")).to_be_visible()
    page.get_by_label("Base URL").fill(endpoint.url)
    page.get_by_role("button", name="Read the document").click()

    page.get_by_text("1 operation can't be imported").click()
    expect(page.locator("#skipped")).to_contain_text("HEAD /ordersA tool's method is")
    page.get_by_text("add_category", exact=True).click()
    expect(page.locator(".about")).to_contain_text("refers to itself")
    expect(page.get_by_text("Name taken")).to_be_visible()
    page.get_by_label("Search operations").fill("ORDERS")
    page.get_by_label("Select all 2").check()
    expect(page.locator("#total")).to_contain_text("tokens")
    expect(page.get_by_label("Front desk")).to_be_checked()
    page.get_by_role("button", name="Import 2 tools").click()
    expect(page.get_by_text("Enter the token or key")).to_be_visible()

    api.add_tool(endpoint.url, toolName="get_order")
    page.get_by_label("Token or key").fill("sk-shop-secret")
    page.get_by_role("button", name="Import 2 tools").click()
    expect(page.locator(".about").get_by_text("already exists")).to_be_visible()
    assert data(api.get("/connections")) == []
    page.locator(".about input:focus").fill("find_order")
    page.get_by_role("button", name="Import 2 tools").click()
    expect_toast(page, "2 tools imported")
    assert page.url.endswith(f"/agents/{agent}/tools")
    linked = data(api.get(f"/agents/{agent}/linked-tools"))
    assert {t["toolName"]: t["verifiedAt"] for t in linked} == {
        "list_orders_2": None,
        "find_order": None,
    }
    page.goto("/tools")
    expect(page.get_by_role("row").filter(has_text="find_order")).to_contain_text("Untested")
    assert api.invoke(agent, {"id": "7"}, "find_order")["success"]
    [sent] = endpoint.requests
    assert (sent.target, sent.headers["X-Shop-Key"]) == ("/v1/orders/7", "sk-shop-secret")


def test_markup_in_a_document_stays_text(page, api, endpoint):
    api.add_agent(name=MARKUP)
    marked = {"get": operation("marked", description=MARKUP, tags=[MARKUP]), "head": {}}
    endpoint.reply(document(endpoint.url, MARKUP, **{f"/{MARKUP}": marked}))
    page.goto(PAGE)
    page.get_by_label("From a URL").check()
    page.get_by_label("Document's URL").fill(endpoint.url)
    page.keyboard.press("Enter")
    page.get_by_text("marked", exact=True).click()
    for place in ("h1", "#tag", "#skipped", "#saving", ".about"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_an_imported_tool_is_stored_as_a_posted_one_is(site, api, endpoint):
    shop = document(endpoint.url)
    fields = {"name": "Shop", "origins": [endpoint.url], "auth": {"type": "bearer", "token": "t"}}
    connection_id = data(api.post("/connections", json=fields))["connectionId"]
    chosen = {"pick": "2", "name-2": "copy", "connection": connection_id, "auth-type": "none"}
    assert site.post(start_import(site, shop), data=chosen).status_code == 302
    tool = data(api.post("/shared-tools/import/openapi", json={"document": shop}))["tools"][2]
    data(api.post("/shared-tools", json={**tool, "connectionId": connection_id}))

    imported, posted = data(api.get("/shared-tools"))
    differing = {name for name in posted if posted[name] != imported[name]}
    assert differing == {"toolId", "toolName", "userId", "createdAt", "updatedAt"}
    route = f"/shared-tools/{imported['toolId']}"
    data(api.patch(route, json={"connectionId": None}))
    assert data(api.post(f"{route}/restore"))["connectionId"] == connection_id


def test_a_refused_import_saves_nothing_and_a_saved_one_is_not_saved_twice(site, api, endpoint):
    address = start_import(site, document(endpoint.url))
    for wrong, cause in [
        ({"name-1": "list_orders"}, "already exists"),
        ({"name-1": "Get order"}, "snake_case"),
        ({"agent_ids": "agt_gone"}, "valid choice"),
        ({"pick": []}, "Choose from 1 to 512"),
    ]:
        assert cause in site.post(address, data={**NEW, "pick": ["0", "1"], **wrong}).text
    assert (names(api), data(api.get("/connections"))) == ([], [])
    statuses = [site.post(address, data={**NEW, "pick": ["0", "1"]}).status_code for _ in "12"]
    assert (statuses, names(api)) == ([302, 404], ["list_orders", "get_order"])


def test_an_import_is_its_readers_alone_and_a_members_tools_stay_theirs(server, tenant, endpoint):
    editor = Site(server, tenant.add_user("editor"))
    address = start_import(editor, document(endpoint.url))
    for other in (tenant.admin, Tenant(server).admin):
        for path in (address, f"{address}/operations"):
            assert Site(server, other).get(path).status_code == 404
    assert Site(server, tenant.add_user("viewer")).get(PAGE).status_code == 403
    assert editor.post(address, data={**NEW, "pick": "0"}).status_code == 302
    saved = data(tenant.api.get("/shared-tools")) + data(tenant.api.get("/connections"))
    assert [each["customerUID"] for each in saved] == [tenant.customer.id] * 2


@pytest.mark.parametrize(
    ("auth", "fits"),
    [
        ({"type": "api_key", "headerName": "x-shop-key"}, True),
        ({"type": "api_key", "headerName": "X-Other-Key"}, False),
        ({"type": "bearer"}, False),
    ],
)
def test_only_a_connection_of_the_documents_kind_is_preselected(
    server, tenant, endpoint, auth, fits
):
    fields = {"name": "CRM", "origins": [endpoint.url], "customerUID": tenant.customer.id}
    stored = data(tenant.api.post("/connections", json={**fields, "auth": {**auth, "token": "t"}}))
    editor = Site(server, tenant.add_user("editor"))
    shown = editor.get(start_import(editor, document(endpoint.url))).text
    assert f'<option value="{stored["connectionId"]}"' in shown
    assert f'<option value="{stored["connectionId"] if fits else "new"}" selected' in shown


def test_an_import_picks_no_customers_connection_by_itself(tenant, site, api, endpoint):
    auth = {"type": "api_key", "headerName": "x-shop-key", "token": "t"}
    hill = tenant.add_customer("Hill Clinic")
    fields = {"name": "CRM", "origins": [endpoint.url], "auth": auth, "customerUID": hill.id}
    data(api.post("/connections", json=fields))
    address = start_import(site, document(endpoint.url))
    shown = site.get(address).text
    assert '<option value="" selected>Choose a connection' in shown
    assert "CRM · Hill Clinic" in shown
    site.post(address, data={"pick": "0", "connection": ""})
    assert names(api) == []
