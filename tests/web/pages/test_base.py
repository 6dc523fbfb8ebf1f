import re
from datetime import UTC, datetime

import pytest
from django.template import Context, Template
from playwright.sync_api import expect

from oktivo.accounts.models import User
from tests.support.browser import MARKUP, Site
from tests.support.tenants import PASSWORD

NEW = {"new_password1": "another long phrase", "new_password2": "another long phrase"}


def test_signing_in_returns_to_the_page_and_signing_out_ends_it(open_page, tenant):
    page = open_page(viewport={"width": 390, "height": 800})
    page.goto("/integrations")
    page.get_by_label("Email").fill(tenant.admin.email.upper())
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("h1")).to_have_text("Integrations")
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.goto("/integrations")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_page_is_not_shown_before_its_scripts_have_run(page, agent):
    for path in ("/logs", f"/agents/{agent}", "/tools/new/client"):
        page.goto(path)
        loaded = page.evaluate("performance.getEntriesByType('resource').map((e) => e.toJSON())")
        scripts = [each for each in loaded if each["name"].endswith(".js")]
        assert len(scripts) == page.locator("script[src]").count() >= 3
        assert {script["renderBlockingStatus"] for script in scripts} == {"blocking"}


def test_sign_in_never_leads_to_another_site(site):
    assert site.get("/login?next=//example.com").headers["location"] == "/"
    assert site.get("/login?next=/logs").headers["location"] == "/logs"


def test_ten_wrong_passwords_lock_an_account(server, tenant):
    # Of another algorithm than the preferred one, or Django would make up the missing rounds.
    tenant.admin.password = "pbkdf2_sha1$1$salt$quick"
    tenant.admin.save()
    site, wrong = Site(server), {"email": tenant.admin.email, "password": "wrong"}
    answers = [site.post("/login", data=wrong) for _ in range(10)]
    assert "password is wrong" in answers[0].text
    assert answers[-1].status_code == 429
    assert "Too many failed sign-ins" in answers[-1].text


def test_an_expired_session_sends_the_whole_tab_to_sign_in(server):
    headers = {"HX-Request": "true", "HX-Current-URL": f"{server.url}/settings/keys"}
    answer = Site(server).post("/settings/keys/key_1/revoke", headers=headers)
    assert answer.headers["HX-Redirect"] == "/login?next=/settings/keys"


def test_a_reset_link_works_once_and_ends_sessions_and_tokens(server, tenant, site):
    api, stranger = tenant.signed_in(tenant.admin), Site(server)
    colleague = Site(server, tenant.add_user("admin"))
    made = colleague.post(f"/settings/users/{tenant.admin.id}/reset-link")
    link = re.search(rf"/password/reset/{tenant.admin.id}/[\w-]+", made.text)[0]
    assert "made a password reset link for" in colleague.get("/logs/audit").text
    assert stranger.post(link, data=NEW).headers["location"] == "/login"
    assert stranger.get(link).status_code == 404
    assert api.get("/agents").status_code == 401
    assert site.get("/settings").status_code == 302


def test_changing_a_password_needs_the_old_one_and_ends_tokens(tenant, site):
    api = tenant.signed_in(tenant.admin)
    assert "incorrectly" in site.post("/password", data={"old_password": "no", **NEW}).text
    assert api.get("/agents").status_code == 200
    assert site.post("/password", data={"old_password": PASSWORD, **NEW}).status_code == 302
    assert api.get("/agents").status_code == 401


def test_pages_are_never_stored_and_errors_are_explained(server, site):
    headers = site.get("/settings").headers
    assert "no-store" in headers["cache-control"]
    assert "default-src 'self'" in headers["content-security-policy"]
    for client in (site, Site(server)):
        assert "There is no page at this address" in client.get("/nowhere").text
    assert site.get("/logout").status_code == 405
    assert "This form has expired" in site.post("/logout", headers={"X-CSRFToken": "x"}).text


@pytest.mark.parametrize(("zone", "shown"), [("Asia/Tokyo", "09:30"), ("Asia", "00:30")])
def test_times_are_in_the_viewers_zone(tenant, site, zone, shown):
    moment = datetime(2020, 3, 1, 0, 30, tzinfo=UTC)
    User.unscoped.filter(id=tenant.admin.id).update(last_login=moment)
    site.cookies["timezone"] = zone
    assert f">Mar 1, 2020, {shown}<" in site.get("/settings/users").text


@pytest.mark.parametrize("value", [MARKUP, MARKUP * 1000, {"a": MARKUP}], ids=["s", "l", "json"])
def test_markup_in_a_code_block_stays_text(value):
    shown = Template("{% code value %}").render(Context({"value": value}))
    assert "&lt;" in shown
    assert "<img" not in shown


def test_the_api_reference_works_under_the_policy(open_page):
    def keep_one_path(route):
        """Drawing them all takes seconds, and shows no more of the policy."""
        document, path = route.fetch().json(), "/api/v1/connections"
        document["components"]["schemas"] = dict.fromkeys(document["components"]["schemas"], True)
        route.fulfill(json={**document, "paths": {path: document["paths"][path]}})

    page = open_page()
    page.route("**/api/v1/schema", keep_one_path)
    page.goto("/api/v1/docs")
    page.get_by_text("List connections").click()
    expect(page.get_by_text("Needs the scope")).to_be_visible()
