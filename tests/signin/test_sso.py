"""Single sign-on, against a real OpenID provider."""

import html
import re

import pytest
from django.core.management import call_command
from django.test import Client
from playwright.sync_api import expect

from oktivo.accounts.authentication import issue_tokens
from oktivo.accounts.models import User
from oktivo.config.environment import read_oidc
from tests.support.servers import Server
from tests.support.sign_ins import Phone, Visitor
from tests.support.tenants import PASSWORD, Api, Tenant

FAULTS = {
    "signature": "isn't signed with the provider's key",
    "issuer": "is from another issuer",
    "audience": "is meant for another app",
    "expiry": "has expired",
    "nonce": "belongs to another sign-in",
    "unverified": "doesn't say that your email address is verified",
}


@pytest.fixture(scope="module")
def sso_server(django_db_setup, provider):
    server = Server(OKTIVO_OIDC_ISSUER=f"{provider.url}/")
    app = provider.add_client(f"{server.url}/login/sso/callback")
    server.env["OKTIVO_OIDC_CLIENT_ID"] = app["clientId"]
    server.env["OKTIVO_OIDC_CLIENT_SECRET"] = app["clientSecret"]
    with server:
        yield server


@pytest.fixture
def tenant(sso_server):
    return Tenant(sso_server)


@pytest.fixture
def sign_on(sso_server, provider):
    def sign_on(email):
        visitor = Visitor(sso_server)
        visitor.get(provider.answer(visitor.get("/login/sso").headers["location"], account=email))
        return visitor

    return sign_on


@pytest.mark.parametrize("fault", FAULTS)
def test_each_check_refuses_a_sign_in(sso_server, provider, tenant, fault):
    visitor = Visitor(sso_server)
    away = visitor.get("/login/sso").headers["location"]
    refused = visitor.get(provider.answer(away, account=f"{fault}:{tenant.admin.email.upper()}"))
    assert (refused.status_code, visitor.is_in) == (400, False)
    assert FAULTS[fault] in html.unescape(refused.text)


def test_a_sound_sign_in_gets_in_after_a_refused_one(open_page, sso_server, tenant):
    page = open_page(refusals=[400])

    def sign_on(fault):
        page.goto(f"{sso_server.url}/settings/keys")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_label("Account").fill(f"{fault}:{tenant.admin.email.upper()}")
        page.get_by_role("button", name="Allow").click()

    sign_on("nonce")
    expect(page.locator("main")).to_contain_text(FAULTS["nonce"])
    page.context.clear_cookies(name=re.compile("^_"))
    sign_on("nothing")
    expect(page).to_have_url(f"{sso_server.url}/settings/keys")


def test_only_someone_who_was_invited_gets_in(tenant, site, sign_on):
    email = f"new-{tenant.admin.email}"
    assert not sign_on(email).is_in
    assert not User.unscoped.filter(email=email).exists()
    made = site.post("/settings/users/new", data={"email": email, "role": "admin"})
    assert sign_on(email).is_in
    assert site.get(re.search(r"/password/reset/[\w/-]+", made.text)[0]).status_code == 404
    assert not sign_on(tenant.add_user("viewer", is_active=False).email).is_in


def test_whoever_inherits_an_address_doesnt_inherit_the_user(tenant, site, sign_on):
    member = tenant.add_user("editor")
    first, heir = f"first:{member.email}", f"heir:{member.email}"
    assert [sign_on(each).is_in for each in (first, heir, first)] == [True, False, True]
    site.post(f"/settings/users/{member.id}/reset-link")
    assert [sign_on(each).is_in for each in (heir, first)] == [True, False]
    User.unscoped.filter(id=member.id).update(sso_issuer="https://former.example.com app")
    assert sign_on(first).is_in


def test_a_callback_works_once_in_the_browser_that_left(sso_server, provider, tenant):
    visitor, other = Visitor(sso_server), Visitor(sso_server)
    away = visitor.get("/login/sso?next=//example.com").headers["location"]
    back = provider.answer(away, account=tenant.admin.email)
    assert (other.get(back).status_code, other.is_in) == (400, False)
    assert visitor.get(back).headers["location"] == "/"
    assert visitor.get(back).status_code == 400


def test_it_doesnt_go_round_a_second_factor(tenant, sign_on):
    phone = Phone(sign_on(tenant.admin.email))
    admin = sign_on(tenant.admin.email)
    assert not admin.is_in
    admin.post("/login/code", data={"code": phone.code()})
    assert admin.post("/settings/sign-in", data={"second_factor": "on", "sso": "on"}).is_redirect
    member = sign_on(tenant.add_user("viewer").email)
    assert (admin.is_in, member.is_in) == (True, False)
    Phone(member, "/login/code")
    assert member.is_in


def test_requiring_it_closes_every_other_way_in(sso_server, tenant, site, sign_on, monkeypatch):
    member, anyone = tenant.add_user("editor"), Api(sso_server)
    session, tokens = Visitor(sso_server, member), issue_tokens(member)
    made = site.post(f"/settings/users/{member.id}/reset-link")
    link = re.search(r"/password/reset/[\w/-]+", made.text)[0]
    assert "yourself first" in site.post("/settings/sign-in", data={"sso": "on"}).text
    assert session.is_in

    admin = sign_on(tenant.admin.email)
    assert admin.post("/settings/sign-in", data={"sso": "on"}).is_redirect
    assert (admin.is_in, session.is_in, site.get("/agents").status_code) == (True, False, 302)
    assert Api(sso_server, tokens["access"]).get("/agents").status_code == 401
    assert anyone.post("/auth/refresh", json={"refresh": tokens["refresh"]}).status_code == 401
    password = {"email": member.email, "password": PASSWORD}
    assert anyone.post("/auth/token", json=password).status_code == 403
    visitor = Visitor(sso_server)
    new = {"new_password1": "another long phrase", "new_password2": "another long phrase"}
    assert "you need no password" in visitor.post(link, data=new).text
    assert "not with a password" in visitor.sign_in(member).text
    assert (visitor.is_in, sign_on(member.email).is_in) == (False, True)
    assert tenant.api.get("/agents").status_code == 200

    monkeypatch.setattr("oktivo.ops.users.prepare_database", lambda: None)
    call_command("allow-passwords", member.email)
    assert anyone.post("/auth/token", json=password).status_code == 200
    assert sign_on(f"anew:{member.email}").is_in


def test_without_its_settings_it_is_not_offered(server, monkeypatch):
    assert "single sign-on" not in Visitor(server).get("/login").text
    assert "set up on this server" in Visitor(server).get("/login/sso").text
    monkeypatch.setenv("OKTIVO_OIDC_ISSUER", "https://id.example.com")
    with pytest.raises(SystemExit, match="OKTIVO_OIDC_CLIENT_ID must be set"):
        read_oidc()


def test_a_wrong_issuer_is_explained(server, provider, endpoint, settings):
    reasons = {
        f"{provider.url}/other": "HTTP 404",
        endpoint.url: "an OpenID Connect provider",
    }
    for issuer, reason in reasons.items():
        settings.OIDC_ISSUER = issuer
        answer = Client(headers={"host": "localhost"}).get("/login/sso")
        assert (answer.status_code, reason in answer.text) == (503, True), answer.text
