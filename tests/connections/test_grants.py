import asyncio
import base64
import json
from urllib.parse import unquote_plus

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from playwright.sync_api import expect

from oktivo.connections.token_requests import TokenFailure, fetch_tokens
from oktivo.connections.token_store import TokenValues
from oktivo.core.auth import Auth
from oktivo.outbound.addresses import AddressPolicy
from oktivo.outbound.sender import Sender
from tests.support.endpoint import Answer, Endpoint
from tests.support.issuers import form_of
from tests.support.tenants import data
from tests.support.wizard import Wizard

KEY = rsa.generate_private_key(65537, 2048)
PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
SECRET = "q7+Lm/2xTz9w=="


@pytest.fixture
def issuer():
    with Endpoint() as running:
        running.reply({"access_token": "the-access-token", "data": {"token": "the-login-token"}})
        yield running


@pytest.fixture
def auths(issuer):
    oauth = {"type": "oauth2", "tokenUrl": issuer.url}
    client = {**oauth, "clientId": "id", "clientSecret": SECRET}
    login = {"type": "login", "loginUrl": issuer.url, "tokenPath": "data.token"}
    return {
        "client": client,
        "person": {**client, "grant": "authorization_code", "authorizeUrl": issuer.url},
        "account": {**oauth, "grant": "jwt_bearer", "issuer": "robot", "privateKey": PEM},
        "login": {**login, "loginBody": {"pw": "{{secrets.pw}}"}, "secrets": {"pw": 'a"b\\c'}},
    }


def connect(api, endpoint, auth):
    return api.post("/connections", json={"name": "Diary", "origins": [endpoint.url], "auth": auth})


def key_file(issuer):
    file = {"private_key": PEM, "client_email": "robot@example.com", "token_uri": issuer.url}
    return json.dumps(file, indent=2)


@pytest.mark.parametrize("decode", [unquote_plus, str])
def test_basic_credentials_work_whether_or_not_the_server_decodes_them(
    api, agent, endpoint, issuer, auths, decode
):
    def answer(got):
        client = base64.b64decode(got.headers["Authorization"].split()[1]).decode()
        if (decode(client), form_of(got)["audience"]) != (f"id:{SECRET}", "diary"):
            return Answer({"error": "access_denied"}, status=401)
        return Answer(body="access_token=from-a-form&expires_in=60")

    issuer.handler = answer
    api.add_tool(
        endpoint.url, agent, auth={**auths["client"], "tokenParams": {"audience": "diary"}}
    )
    assert api.invoke(agent)["success"]
    assert endpoint.requests[0].headers["Authorization"] == "Bearer from-a-form"


@pytest.mark.parametrize(
    "pasted",
    [PEM, PEM.replace("\n", "\r\n"), PEM.replace("\n", "\\n"), PEM.replace("\n", ""), None],
    ids=["plain", "CRLF", "escaped", "one line", "key file"],
)
def test_a_service_account_signs_an_assertion(api, agent, endpoint, issuer, auths, pasted):
    auth = {**auths["account"], "subject": "ada", "scope": "diary"}
    auth["privateKey"] = pasted or f"\ufeff{key_file(issuer)}"
    assert "privateKey" not in api.add_tool(endpoint.url, agent, auth=auth)["auth"]
    assert api.invoke(agent)["success"]
    form = form_of(issuer.requests[0])
    claims = jwt.decode(form["assertion"], KEY.public_key(), ["RS256"], audience=issuer.url)
    assert (claims["iss"], claims["sub"], claims["scope"]) == ("robot", "ada", "diary")
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"


def test_a_login_gets_a_token_and_never_shows_a_typed_password(api, agent, endpoint, issuer, auths):
    body = '{"pw": "{{secrets.pw}}", "apiKey": "typed-in-key", "user": "ada"}'
    auth = {**auths["login"], "loginBody": body, "headerName": "X-Session"}
    assert "typed-in-key" not in str(api.add_tool(endpoint.url, agent, auth=auth))
    assert all(api.invoke(agent)["success"] for _ in range(2))
    sent = {"pw": 'a"b\\c', "apiKey": "typed-in-key", "user": "ada"}
    assert [got.json() for got in issuer.requests] == [sent]
    assert endpoint.requests[1].headers["X-Session"] == "the-login-token"


def test_a_connection_that_nobody_signed_in_to_sends_nothing(api, agent, endpoint, issuer, auths):
    shown = data(connect(api, endpoint, auths["person"]))
    api.add_tool(endpoint.url, agent, connectionId=shown["connectionId"])
    assert (shown["status"], api.invoke(agent)["error"]) == (
        "needs_sign_in",
        "integration_unavailable",
    )
    assert issuer.requests == endpoint.requests == []


def test_what_is_read_back_can_be_saved_but_a_new_address_needs_the_secrets(
    api, endpoint, issuer, auths
):
    needed = ["clientSecret", "clientSecret", "privateKey", "secrets.pw"]
    for auth, secret in zip(auths.values(), needed, strict=True):
        shown = data(connect(api, endpoint, auth))
        route = f"/connections/{shown['connectionId']}"
        assert data(api.put(route, json=shown))["auth"] == shown["auth"]
        url = "loginUrl" if auth["type"] == "login" else "tokenUrl"
        for change in ({"auth": {url: f"{issuer.url}/other"}}, {"origins": [issuer.url]}):
            assert list(api.patch(route, json=change).json()["errors"]) == [f"auth.{secret}"]


def test_a_bad_field_is_named(api, endpoint, auths):
    for kind, name, value in [
        ("client", "tokenUrl", "ftp://example.com"),
        ("client", "tokenParams", {"password": "hunter2"}),
        ("client", "privateKey", PEM),
        ("client", "grant", ["implicit"]),
        ("person", "authorizeUrl", "javascript:alert(1)"),
        ("person", "signIn", "sig_1"),
        ("account", "privateKey", PEM[:200]),
        ("account", "privateKey", '{"installed": {}}'),
        ("login", "loginUrl", "example.com"),
        ("login", "loginBody", '{"a": "{{secrets.absent}}"}'),
        ("login", "loginBody", "user=ada"),
        ("login", "tokenPath", "data..token"),
        ("login", "headerName", "Host"),
    ]:
        refused = connect(api, endpoint, {**auths[kind], name: value})
        assert list(refused.json()["errors"]) == [f"auth.{name}"]


def test_the_guard_covers_every_token_request(issuer, auths):
    async def fetch(auth):
        sender = Sender(AddressPolicy([]))
        try:
            await fetch_tokens(sender, Auth.parse(auth), TokenValues(refresh_token="refresh"))
        finally:
            await sender.close()

    for auth in auths.values():
        with pytest.raises(TokenFailure) as refused:
            asyncio.run(fetch(auth))
        assert (refused.value.code, issuer.requests) == ("blocked_url", [])


def test_a_pasted_key_file_fills_in_the_form(page, api, endpoint, issuer):
    page.goto("/integrations/new")
    page.get_by_label("Name", exact=True).fill("Calendar")
    page.get_by_label("Send it only to").fill(endpoint.url)
    page.get_by_text("OAuth 2.0").click()
    page.get_by_label("How it gets access").select_option("jwt_bearer")
    page.get_by_label("Key file or private key").fill(key_file(issuer))
    expect(page.get_by_label("Service account", exact=True)).to_have_value("robot@example.com")
    expect(page.get_by_label("Token URL")).to_have_value(issuer.url)
    page.get_by_role("button", name="Save connection").click()
    page.wait_for_url("**/integrations")
    assert "robot@example.com" in api.get("/connections").text


def test_a_draft_never_shows_a_logins_password(site, issuer):
    wizard = Wizard(site)
    fields = {"type": "login", "login_url": issuer.url, "login_body": '{"password": "hunter2"}'}
    wizard.post("settings", {f"auth-{name}": value for name, value in fields.items()})
    shown = wizard.get("settings").text
    assert ("hunter2" in shown, "secrets.login_password" in shown) == (False, True)
