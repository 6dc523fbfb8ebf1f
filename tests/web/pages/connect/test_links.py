"""Connect links, against oidc-provider."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from oktivo.accounts.models import AuditEntry
from oktivo.connections.models import ConnectLink
from tests.support.browser import Site
from tests.support.tenants import Tenant, data

GONE = "This link has expired, or has already been used"


def make_link(api, connection):
    return data(api.post(f"/connections/{connection}/connect-link"), 201)["url"]


def expire(connection):
    past = timezone.now() - timedelta(seconds=1)
    ConnectLink.unscoped.filter(connection=connection).update(expires_at=past)


def test_a_manager_with_no_account_connects_once_and_gets_nothing_else(
    page, open_page, connection, status
):
    page.goto(f"/integrations/{connection}/connect")
    page.get_by_role("button", name="Make a link").click()
    url = page.locator("[data-shown-once] pre").inner_text().strip()

    manager = open_page(refusals=[400, 404])
    manager.goto(url)
    expect(manager.locator("main")).to_contain_text(
        "Harbour Clinic asks you to sign in at 127.0.0.1"
    )
    manager.get_by_role("button", name="Connect").click()
    manager.get_by_role("button", name="Deny").click()
    manager.get_by_role("link", name="Go back").click()
    manager.get_by_role("button", name="Connect").click()
    manager.get_by_role("button", name="Allow").click()
    expect(manager.locator("h1")).to_contain_text("is connected")
    assert status() == "ready"
    entry = AuditEntry.unscoped.get(subject_id=connection, action="connection.signed_in")
    assert entry.actor_label == "Connect link"

    manager.goto(url)
    expect(manager.locator("main")).to_contain_text(GONE)
    manager.goto(f"/integrations/{connection}/connect")
    assert "/login" in manager.url


def test_an_expired_link_and_another_organizations_offer_no_button(server, api, connection):
    url, other = make_link(api, connection), Tenant(server, "Other Agency")
    assert other.api.post(f"/connections/{connection}/connect-link").status_code == 404
    stranger, button = Site(server, other.admin), re.compile(r"Connect\s*</button>")
    assert button.search(Site(server).get(url).text)
    assert stranger.post(url).status_code == 403
    shown = stranger.get(url).text
    assert "from another organization" in shown
    assert not button.search(shown)

    expire(connection)
    assert GONE in stranger.get(url).text


@pytest.mark.parametrize("end", ["expired", "replaced", "cancelled", "widened", "maker left"])
def test_a_link_that_ends_stops_even_a_sign_in_under_way(
    end, tenant, site, api, provider, connection, status
):
    maker, manager = tenant.add_user("editor"), Site(tenant.server)
    url = make_link(tenant.signed_in(maker), connection)
    callback = provider.answer(manager.post(url).headers["location"])
    match end:
        case "expired":
            expire(connection)
        case "replaced":
            make_link(api, connection)
        case "cancelled":
            site.post(f"/integrations/{connection}/connect-link/delete")
        case "widened":
            data(api.patch(f"/connections/{connection}", json={"auth": {"scope": "openid diary"}}))
        case "maker left":
            maker.is_active = False
            maker.save()
    for response in (manager.get(url), manager.post(url), manager.get(callback)):
        assert (response.status_code, GONE in response.text) == (404, True)
    assert status() == "needs_sign_in"


def test_of_two_people_with_one_link_only_one_connects(server, api, provider, connection):
    url, people = make_link(api, connection), [Site(server), Site(server)]
    callbacks = [provider.answer(each.post(url).headers["location"]) for each in people]
    assert [each.get(back).status_code for each, back in zip(people, callbacks, strict=True)] == [
        200,
        404,
    ]


def test_a_link_outlasts_a_rename_and_doesnt_hold_up_a_delete(server, api, connection):
    url = make_link(api, connection)
    data(api.patch(f"/connections/{connection}", json={"name": "Bookings"}))
    assert "Bookings" in Site(server).get(url).text
    data(api.delete(f"/connections/{connection}"))
    assert Site(server).get(url).status_code == 404


def test_a_fixed_key_has_no_link(api, endpoint):
    fields = {"name": "Key", "origins": [endpoint.url], "auth": {"type": "bearer", "token": "t"}}
    connection = data(api.post("/connections", json=fields))["connectionId"]
    response = api.post(f"/connections/{connection}/connect-link")
    assert (response.status_code, "authorization code" in response.text) == (409, True)
