import pytest
from playwright.sync_api import expect

from oktivo.accounts.actions import set_plan
from oktivo.accounts.authentication import actor_for
from oktivo.accounts.selectors import list_customers
from oktivo.connections.selectors import list_connections
from tests.support.browser import MARKUP, Site, assert_queries_dont_grow, expect_toast
from tests.support.tenants import Api, data
from tests.support.wizard import press

ORIGIN = "http://127.0.0.1:9"


def add_connection(api, name="CRM"):
    fields = {"name": name, "origins": [ORIGIN], "auth": {"type": "bearer", "token": "t0ken-123"}}
    return data(api.post("/connections", json=fields))["connectionId"]


def test_a_connection_is_added_changed_and_deleted_once_unused(open_page, tenant, api):
    def stored():
        auth = list_connections(tenant.actor).get().open().auth
        return auth.token, auth.secrets

    page = open_page(tenant.admin, refusals=[409])
    page.goto("/integrations/new")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Send it only to").fill("nonsense")
    page.get_by_label("Token or key").fill("first-secret")
    page.get_by_text("Named secrets", exact=True).click()
    press(page, "Add secret")
    page.get_by_label("Secret's name").fill("pin")
    page.get_by_label("Secret's value").fill("named-secret")
    press(page, "Save connection")
    expect(page.get_by_label("Send it only to")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Send it only to").fill(ORIGIN)
    press(page, "Save connection")
    expect_toast(page, "Connection saved")
    assert stored() == ("first-secret", {"pin": "named-secret"})

    page.get_by_role("link", name=MARKUP).click()
    page.wait_for_url("**/integrations/con*")
    assert "first-secret" not in page.content()
    page.get_by_role("button", name="Replace").first.click()
    page.get_by_label("Token or key").fill("second-secret")
    press(page, "Save connection")
    expect_toast(page, "Connection saved")
    assert stored() == ("second-secret", {"pin": "named-secret"})

    tool = api.add_tool(ORIGIN, connectionId=list_connections(tenant.actor).get().id)
    page.get_by_label("Actions for").click()
    press(page, "Delete")
    press(page, "Delete connection")
    expect_toast(page, "This connection is used by book")
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"connectionId": None}))
    page.get_by_label("Actions for").click()
    press(page, "Delete")
    expect(page.locator("dialog")).to_contain_text(MARKUP)
    press(page, "Delete connection")
    expect(page.get_by_text("No connections yet")).to_be_visible()


def test_members_dont_see_other_customers_tools(server, tenant, api, site):
    other, connection = tenant.add_customer(), add_connection(api)
    api.add_tool(ORIGIN, toolName="theirs", connectionId=connection, customerUID=other.id)
    member = Site(server, tenant.add_user("editor"))
    assert "theirs" in site.get("/integrations").text
    assert "CRM" not in member.get("/integrations").text
    assert "theirs" not in member.get("/integrations").text
    assert member.get(f"/integrations/{connection}").status_code == 403


def test_each_page_is_for_its_role(server, tenant, site):
    viewer = Site(server, tenant.add_user("viewer"))
    for tab in ("", "/customers/new", "/users", "/users/new", "/keys", "/alerts"):
        assert site.get(f"/settings{tab}").status_code == 200
        assert "Only an org admin" in viewer.get(f"/settings{tab}").text
    for path in ("/integrations/new", "/settings/signing"):
        assert (site.get(path).status_code, viewer.get(path).status_code) == (200, 403)
    assert site.get("/superadmin").status_code == 403


def test_a_key_is_shown_once_and_revoked(page, server, agent):
    page.goto("/settings/keys/new")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("agents:read").check()
    page.get_by_label("Works for").select_option(agent)
    press(page, "Create key")
    key = Api(server, page.locator("pre").text_content())
    assert key.get(f"/agents/{agent}").status_code == 200
    page.get_by_role("link", name="Done").click()
    press(page, f"Revoke {MARKUP}")
    assert key.token not in page.content()
    press(page, "Revoke key")
    expect_toast(page, "Key revoked")
    assert key.get(f"/agents/{agent}").status_code == 401


def test_the_signing_secret_is_rotated_after_confirming(page, api):
    old = data(api.get("/signing-secret"))["secret"]
    page.goto("/settings/signing")
    assert old not in page.content()
    press(page, "Reveal")
    expect(page.locator("pre")).to_have_text(old)
    press(page, "Rotate")
    assert data(api.get("/signing-secret"))["secret"] == old
    press(page, "Rotate secret")
    expect_toast(page, "rotated")
    assert data(api.get("/signing-secret"))["secret"] != old


def test_a_superadmin_withdraws_a_feature(open_page, tenant):
    page = open_page(tenant.add_user("admin", is_superadmin=True))
    tenant.organization.name = f"{MARKUP} {tenant.organization.id}"
    tenant.organization.save(update_fields=["name"])
    page.goto(f"/superadmin?q={tenant.organization.id}")
    page.get_by_role("switch", name="Dynamic tools").click()
    expect_toast(page, f"Dynamic tools is off for {MARKUP}")
    assert tenant.actor.features == {"ivr_call_transfer"}


def test_an_admin_cant_hand_out_what_the_plan_lacks(tenant, site):
    root = actor_for(tenant.add_user("admin", is_superadmin=True))
    set_plan(root, organization_id=tenant.organization.id, features=["ivr_call_transfer"])
    wanted = {"name": "New", "dynamic_tools": "on", "ivr_call_transfer": "on"}
    assert site.post("/settings/customers/new", data=wanted).status_code == 302
    assert list_customers(root).get(name="New").features == ["ivr_call_transfer"]


def test_users_and_organizations_get_an_invitation(server, tenant):
    admin = tenant.add_user("admin", is_superadmin=True)
    site = Site(server, admin)
    user = {"email": f"a{admin.email}", "role": "viewer", "customer": tenant.customer.id}
    assert f"Invitation for a{admin.email}" in site.post("/settings/users/new", data=user).text
    assert "already exists" in site.post("/settings/users/new", data=user).text
    assert "your own access" in site.post(f"/settings/users/{admin.id}", data=user).text
    founding = {"name": "Hill", "email": f"b{admin.email}"}
    assert "Invitation for b" in site.post("/superadmin/organizations/new", data=founding).text


def test_an_alert_url_is_kept_until_it_is_removed(site, api):
    site.post("/settings/alerts", data={"url": f"{ORIGIN}/private-path"})
    site.post("/settings/alerts", data={"email": "ops@example.com"})
    saved = {"email": "ops@example.com", "urlOrigin": ORIGIN, "undelivered": []}
    assert data(api.get("/alerts")) == saved
    assert "private-path" not in site.get("/settings/alerts").text
    site.post("/settings/alerts", data={"remove": "on"})
    assert data(api.get("/alerts"))["urlOrigin"] == ""


@pytest.mark.parametrize(
    "path", ["/integrations", "/settings", "/settings/users", "/settings/keys"]
)
def test_queries_dont_grow_with_rows(tenant, api, path):
    def add_rows(number):
        customer = tenant.add_customer()
        tenant.add_user("viewer", customer)
        tenant.key(customer_id=customer.id)
        api.add_tool(ORIGIN, toolName=f"tool_{number}", connectionId=add_connection(api))

    assert_queries_dont_grow(tenant.admin, path, add_rows)
