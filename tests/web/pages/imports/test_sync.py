import pytest
from playwright.sync_api import expect

from tests.support.browser import Site, expect_toast
from tests.support.openapi_files import document, list_sync_ids, operation, start_import
from tests.support.tenants import data
from tools_app.models import Baseline

NEW = {"connection": "new", "name": "Shop", "auth-type": "bearer", "auth-token": "sk-shop-secret"}
LIMIT = {"name": "limit", "in": "query", "schema": {"type": "integer"}}


def import_all(site, content, **more):
    chosen = {**NEW, "pick": ["0", "1", "2"], **more}
    assert site.post(start_import(site, content), data=chosen).status_code == 302


def sync(site, content):
    address = start_import(site, content)
    for sync_id in list_sync_ids(site, address):
        assert site.post(address, data={"accept": sync_id}).status_code == 302
    assert list_sync_ids(site, address) == []


def tools(api):
    return {each["toolName"]: each for each in data(api.get("/shared-tools?includeInactive=true"))}


def edit(api, name, **changes):
    return data(api.patch(f"/shared-tools/{tools(api)[name]['toolId']}", json=changes))


def changed(url, title="Shop"):
    """One operation gains a parameter and a description, one moves, one goes and one is new."""
    shop = document(url, title, **{"/stock": {"get": operation("listStock")}})
    shop["paths"]["/orders"]["get"] |= {"parameters": [LIMIT], "summary": "Theirs"}
    shop["paths"]["/purchases/{id}"] = shop["paths"].pop("/orders/{id}")
    del shop["paths"]["/categories"]
    return shop


@pytest.mark.parametrize("has_baselines", [True, False])
def test_a_changed_document_updates_its_tools_and_keeps_what_was_set_here(
    site, api, agent, endpoint, has_baselines
):
    import_all(site, document(endpoint.url), agent_ids=agent)
    if not has_baselines:
        Baseline.unscoped.filter(tool__in=[t["toolId"] for t in tools(api).values()]).delete()
    own = {"toolDescription": "Ours", "timeoutMs": 2000, "query": [{"key": "shop", "value": "7"}]}
    edit(api, "list_orders", toolName="orders", **own)
    before = tools(api)

    shown = site.get(start_import(site, changed(endpoint.url))).text
    assert "3 changes in the document" in shown
    assert "Edited both here and in the document: Description" in shown
    assert "New parameters:</span> <code>limit</code>" in shown
    assert tools(api) == before

    sync(site, changed(endpoint.url))
    after = tools(api)
    assert {name: each["isActive"] for name, each in after.items()} == {
        "orders": True,
        "get_order": True,
        "add_category": False,
    }
    assert (after["orders"]["toolDescription"], after["orders"]["timeoutMs"]) == ("Ours", 2000)
    assert api.invoke(agent, {"limit": 5}, "orders")["success"]
    assert api.invoke(agent, {"id": "7"}, "get_order")["success"]
    assert [sent.target for sent in endpoint.requests] == ["/orders?shop=7&limit=5", "/purchases/7"]
    assert endpoint.requests[0].headers["Authorization"] == "Bearer sk-shop-secret"

    sync(site, document(endpoint.url))
    assert api.invoke(agent, {"name": "Hats"}, "add_category")["success"]


def test_a_tool_that_a_person_switched_off_stays_off_when_it_returns(site, api, endpoint):
    import_all(site, document(endpoint.url))
    edit(api, "add_category", isActive=False)
    sync(site, changed(endpoint.url))
    sync(site, document(endpoint.url))
    assert not tools(api)["add_category"]["isActive"]


def test_a_posted_import_is_recognised_and_a_tool_made_by_hand_is_not(site, api, endpoint):
    found = api.post("/shared-tools/import/openapi", json={"document": document(endpoint.url)})
    listing = data(found)["tools"][0]
    for name in ("list_orders", "big_orders"):
        data(api.post("/shared-tools", json={**listing, "toolName": name, "effect": "write"}))
    by_hand = {**data(found)["tools"][1], "responseFields": {"status": "status"}}
    data(api.post("/shared-tools", json={**by_hand, "toolDescription": "Ours"}))
    sync(site, changed(endpoint.url))
    assert {name: each["revision"] for name, each in tools(api).items()} == {
        "list_orders": 2,
        "big_orders": 1,
        "get_order": 1,
    }
    assert tools(api)["list_orders"]["effect"] == "write"
    assert list_sync_ids(site, start_import(site, changed(endpoint.url))) == []
    sync(site, document(endpoint.url))
    assert tools(api)["get_order"]["toolDescription"] == "Ours"


def test_a_new_title_is_the_same_api_and_another_api_at_its_host_is_not(site, api, endpoint):
    import_all(site, document(endpoint.url))
    other = document(endpoint.url, "Billing")
    other["paths"] = {"/orders": other["paths"]["/orders"], "/bills": {"get": operation("bills")}}
    assert list_sync_ids(site, start_import(site, other)) == []
    renamed = document(f"{endpoint.url}/v2", "Shop 2")
    sync(site, renamed)
    assert {each["baseUrl"] for each in tools(api).values()} == {f"{endpoint.url}/v2"}


def test_a_sync_never_moves_a_tool_to_another_host(site, api, endpoint):
    import_all(site, document(endpoint.url))
    elsewhere = document("https://shop.example.com")
    elsewhere["paths"]["/orders"]["get"]["parameters"] = [LIMIT]
    sync(site, elsewhere)
    assert {each["baseUrl"] for each in tools(api).values()} == {endpoint.url}
    assert list(tools(api)["list_orders"]["parameterSchema"]["properties"]) == ["limit"]


def test_a_review_is_void_after_an_edit_and_is_not_a_members_to_accept(
    server, tenant, site, api, agent, endpoint
):
    import_all(site, document(endpoint.url), agent_ids=agent)
    address = start_import(site, changed(endpoint.url))
    [sync_id] = list_sync_ids(site, address)
    editor = Site(server, tenant.add_user("editor"))
    theirs = start_import(editor, changed(endpoint.url))
    assert list_sync_ids(editor, theirs) == []
    editor.post(theirs, data={"accept": sync_id})
    edit(api, "list_orders", toolDescription="Ours")
    site.post(address, data={"accept": sync_id})
    assert [each["revision"] for each in tools(api).values()] == [2, 1, 1]


def test_select_all_adds_only_the_new_operations(page, site, api, endpoint):
    import_all(site, document(endpoint.url))
    page.goto(start_import(site, changed(endpoint.url)))
    page.get_by_role("button", name="Accept changes").click()
    expect_toast(page, "Changes accepted")
    expect(page.get_by_text("are up to date")).to_be_visible()
    page.get_by_label("Select all 1 not yet imported").check()
    page.get_by_label("Connection", exact=True).select_option("none")
    page.get_by_role("button", name="Import 1 tool").click()
    expect_toast(page, "1 tool imported")
    assert list(tools(api)) == ["list_orders", "get_order", "add_category", "list_stock"]
