"""The Connect button, against oidc-provider."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from oktivo.connections.connect_links import terms_of
from oktivo.connections.models import Connection, PendingAuthorization
from tests.support.browser import Site, expect_toast
from tests.support.endpoint import Answer, Endpoint
from tests.support.tenants import data
from tools_app.actions.sign_ins import sign_in

SPENT = "already used, took too long, or was started in another browser"


def leave(site, connection):
    return site.post(f"/integrations/{connection}/connect").headers["location"]


def token_of(received):
    return received.headers["Authorization"].removeprefix("Bearer ")


def test_an_admin_is_denied_then_connects_and_calls_carry_the_token(
    open_page, tenant, api, agent, provider, auth, connection, status, endpoint
):
    page = open_page(tenant.admin, refusals=[400])
    page.goto("/integrations")
    page.get_by_role("link", name="Connect", exact=True).click()
    expect(page.locator("main")).to_contain_text(f"{tenant.server.url}/oauth/callback")
    page.get_by_role("button", name="Connect", exact=True).click()
    page.get_by_role("button", name="Deny").click()
    expect(page.locator("main")).to_contain_text("Access wasn't allowed")
    assert status() == "needs_sign_in"

    page.get_by_role("link", name="Go back").click()
    page.get_by_role("button", name="Connect", exact=True).click()
    with page.expect_request(re.compile(r"/oauth/callback\?")) as callback:
        page.get_by_role("button", name="Allow").click()
    expect_toast(page, "Diary is connected")
    assert status() == "ready"

    # Had the code been sent again, the provider would have ended the grant.
    page.goto(callback.value.url)
    expect(page.locator("main")).to_contain_text(SPENT)
    api.add_tool(endpoint.url, agent, connectionId=connection, customerUID=tenant.customer.id)
    api.invoke(agent)
    assert provider.inspect(auth, token_of(endpoint.requests[0]))["sub"] == "manager@example.com"


def test_a_state_works_only_as_given_in_its_own_browser_and_at_its_own_url(
    site, tenant, provider, connection, status
):
    callback = provider.answer(leave(site, connection))
    other_browser = Site(tenant.server, tenant.admin)
    leave(other_browser, connection)
    for browser, url in [
        (site, callback.replace("state=", "state=x")),
        (site, callback.replace("state=", "other=")),
        (site, callback.replace("/callback", "/callback/another-provider")),
        (other_browser, callback),
        (Site(tenant.server), callback),
    ]:
        response = browser.get(url)
        assert (response.status_code, SPENT in response.text) == (400, True), url
    assert status() == "needs_sign_in"

    with ThreadPoolExecutor() as pool:
        assert sorted(r.status_code for r in pool.map(site.get, [callback] * 3)) == [302, 400, 400]
    assert status() == "ready"


def test_a_state_expires(site, provider, connection):
    callback = provider.answer(leave(site, connection))
    PendingAuthorization.unscoped.update(created_at=timezone.now() - timedelta(minutes=31))
    assert SPENT in site.get(callback).text


def test_a_code_never_goes_to_a_token_url_that_was_changed_meanwhile(
    site, api, provider, connection, status, endpoint
):
    callback = provider.answer(leave(site, connection))
    moved = {"auth": {"tokenUrl": f"{endpoint.url}/token", "clientSecret": "another"}}
    data(api.patch(f"/connections/{connection}", json=moved))
    assert "was changed during the sign-in" in site.get(callback).text
    assert (endpoint.requests, status()) == ([], "needs_sign_in")


def test_an_editor_who_became_a_viewer_meanwhile_connects_nothing(
    tenant, provider, connection, status
):
    editor = tenant.add_user("editor")
    site = Site(tenant.server, editor)
    callback = provider.answer(leave(site, connection))
    editor.role = "viewer"
    editor.save()
    assert (site.get(callback).status_code, status()) == (403, "needs_sign_in")


def test_a_wrong_client_secret_is_named(site, api, provider, connection, status):
    data(api.patch(f"/connections/{connection}", json={"auth": {"clientSecret": "mistyped"}}))
    assert "invalid_client" in site.get(provider.answer(leave(site, connection))).text
    assert status() == "needs_sign_in"


def test_two_processes_that_race_use_each_refresh_token_once(
    site, tenant, api, second_api, agent, provider, auth, connection, status, endpoint
):
    site.get(provider.answer(leave(site, connection)))
    owner = {"connectionId": connection, "customerUID": tenant.customer.id}
    api.add_tool(endpoint.url, agent, method="GET", **owner)
    refused = set()
    endpoint.handler = lambda got: Answer(status=401 if token_of(got) in refused else 200)
    api.invoke(agent)

    for _ in range(3):
        refused.add(token_of(endpoint.requests[-1]))
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda each: each.invoke(agent), [api, second_api] * 3))
        assert [result["success"] for result in results] == [True] * 6
        api.invoke(agent)

    # A refresh token that was used twice would have ended the grant, and this token with it.
    assert provider.inspect(auth, token_of(endpoint.requests[-1]))["active"]
    assert (len(set(map(token_of, endpoint.requests))), status()) == (4, "ready")


@pytest.mark.parametrize(
    ("preset", "host", "asked"),
    [
        ("google", "accounts.google.com", {"access_type": "offline", "prompt": "consent"}),
        ("microsoft", "login.microsoftonline.com", {"scope": "a b offline_access"}),
        ("hubspot", "app.hubspot.com", {"scope": "a b oauth"}),
        ("calendly", "auth.calendly.com", {"scope": "a b"}),
        ("salesforce", "login.salesforce.com", {"scope": "a b refresh_token"}),
        ("slack", "slack.com", {"scope": "a,b"}),
    ],
)
def test_a_preset_asks_as_its_provider_needs(site, tenant, preset, host, asked):
    """Nothing is sent to the provider: the redirect is only read."""
    address = f"/integrations/new/preset?provider={preset}"
    assert f"{tenant.server.url}/oauth/callback" in site.get(address).text
    form = {"name": "Diary", "origins": "https://api.example.com", "scope": "a, b"}
    saved = site.post(address, data={**form, "client_id": "app", "client_secret": "s3cret-s3cret"})
    url = urlsplit(site.post(saved.headers["location"]).headers["location"])
    assert url.hostname == host
    assert dict(parse_qsl(url.query)).items() >= {"client_id": "app", **asked}.items()
    assert "s3cret" not in url.query


def test_a_tools_own_credential_is_connected_from_its_page_by_its_own_customer(
    tenant, api, agent, provider, auth, endpoint
):
    tool = api.add_tool(endpoint.url, agentId=agent, auth=auth)
    editor = Site(tenant.server, tenant.add_user("editor"))
    address = re.search(r"/integrations/\w+/connect", editor.get(f"/tools/{tool['toolId']}").text)[
        0
    ]
    neighbour = Site(tenant.server, tenant.add_user("editor", tenant.add_customer()))
    assert neighbour.post(address).status_code == 404
    assert "book" in editor.get(address).text
    editor.get(provider.answer(editor.post(address).headers["location"]))
    assert api.invoke(agent)["success"]


def test_salesforces_instance_becomes_the_base_url(monkeypatch, tenant, api, connection, endpoint):
    """Our own endpoint stands in for Salesforce."""
    monkeypatch.setattr(
        "oktivo.core.oauth_presets._SALESFORCE", re.compile(r"http://127.0.0.1:\d+")
    )
    moved = {"auth": {"tokenUrl": endpoint.url, "clientSecret": "another"}}
    data(api.patch(f"/connections/{connection}", json=moved))
    with Endpoint() as instance:
        endpoint.reply({"access_token": "a", "refresh_token": "r", "instance_url": instance.url})
        terms = terms_of(Connection.unscoped.get(id=connection))
        sign_in(tenant.actor, connection_id=connection, terms=terms, exchange={"code": "c"})
    saved = data(api.get(f"/connections/{connection}"))
    assert (saved["status"], saved["baseUrl"]) == ("ready", instance.url)
    assert saved["origins"] == [endpoint.url, instance.url]
