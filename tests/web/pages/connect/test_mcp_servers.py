"""MCP servers that ask for OAuth. oidc-provider is their authorization server."""

import re
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from pydantic.alias_generators import to_snake

from oktivo.connections.models import Connection
from tests.support.browser import Site
from tests.support.endpoint import Answer
from tests.support.mcp_server import Scripted, add_server
from tests.support.servers import Server
from tests.support.tenants import data

OFFER = "This server asks you to sign in"


class Protected(Scripted):
    """With `metadata`, it is its own authorization server."""

    def __init__(self, issuer):
        super().__init__()
        self.mcp_url, self.metadata = f"{self.url}/mcp", None
        self.resource_url = f"{self.url}/resource"
        self.resource = {
            "resource": self.mcp_url,
            "authorization_servers": [issuer],
            "scopes_supported": ["diary"],
        }

    def describe_itself(self, **fields):
        self.resource["authorization_servers"] = [self.url]
        self.metadata = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            **fields,
        }

    def _route(self, received):
        if received.target == "/resource" and self.resource:
            return Answer(self.resource)
        if received.target == "/.well-known/oauth-authorization-server" and self.metadata:
            return Answer(self.metadata)
        if "Authorization" in received.headers:
            return super()._route(received)
        named = f' resource_metadata="{self.resource_url}"' if self.resource else ""
        return Answer(status=401, headers={"WWW-Authenticate": f"Bearer{named}"})


@pytest.fixture
def remote(provider):
    with Protected(provider.url) as running:
        yield running


def submit(site, remote, **more):
    return site.post("/tools/new/mcp", data={"url": remote.mcp_url, "auth-type": "none", **more})


def test_a_server_is_discovered_connected_and_called(
    open_page, tenant, api, agent, provider, remote
):
    page = open_page(tenant.admin, refusals=[400])
    for answer in ("Deny", "Allow"):
        page.goto("/tools/new/mcp")
        page.get_by_label("Server URL").fill(remote.mcp_url)
        page.get_by_role("button", name="Test and continue").click()
        page.get_by_role("button", name="Connect", exact=True).click()
        page.get_by_role("button", name=answer).click()
        expect(page).to_have_url(re.compile("/oauth/callback/|/tools/edit/mcp"))
    expect(page.locator("main")).to_contain_text("book")

    [connection], [server] = data(api.get("/connections")), data(api.get("/mcp-servers"))
    assert (connection["status"], connection["origins"]) == ("ready", [remote.url])
    picks = {"tools": ["book"], "agentIds": [agent]}
    data(api.patch(f"/mcp-servers/{server['serverId']}", json=picks))
    assert api.invoke(agent)["success"]
    token = remote.got("tools/call")[0].headers["Authorization"].removeprefix("Bearer ")
    inspector = provider.add_client("https://example.com/unused")
    assert provider.inspect(inspector, token)["aud"] == remote.mcp_url


def test_a_provider_without_registration_takes_an_app_of_ones_own(site, remote):
    remote.describe_itself()
    refused = submit(site, remote, connect="1").text
    assert "Enter the client ID" in refused
    url = submit(site, remote, connect="1", **{"app-client_id": "mine"}).headers["location"]
    asked = dict(parse_qsl(urlsplit(url).query))
    assert (asked["client_id"], asked["resource"]) == ("mine", remote.mcp_url)
    assert re.search(r"/oauth/callback/\w+$", asked["redirect_uri"])
    assert asked["redirect_uri"] in refused


def test_a_metadata_document_is_preferred_to_registration(tenant, remote):
    remote.describe_itself(
        client_id_metadata_document_supported=True, registration_endpoint=f"{remote.url}/register"
    )
    with Server(OKTIVO_PUBLIC_URL="https://oktivo.example.com") as public:
        site = Site(public, tenant.admin)
        url = submit(site, remote, connect="1").headers["location"]
        asked = dict(parse_qsl(urlsplit(url).query))
        document = Site(public).get(httpx.URL(asked["client_id"]).path).json()
    assert document["client_id"] == asked["client_id"]
    assert document["redirect_uris"] == [asked["redirect_uri"]]
    assert "/register" not in [each.target for each in remote.requests]


def test_every_discovered_url_passes_the_guard(tenant, remote, endpoint):
    with Server(OKTIVO_ALLOWED_TARGETS=f"127.0.0.1:{remote.port}") as strict:
        site = Site(strict, tenant.admin)
        for field in ("authorization_endpoint", "token_endpoint", "registration_endpoint"):
            remote.describe_itself(**{field: endpoint.url})
            assert "OKTIVO_ALLOWED_TARGETS" in submit(site, remote, connect="1").text, field
        remote.resource["authorization_servers"] = [endpoint.url]
        assert "OKTIVO_ALLOWED_TARGETS" in submit(site, remote, connect="1").text
        remote.resource_url = endpoint.url
        remote.resource["authorization_servers"] = [remote.url]
        assert "OKTIVO_ALLOWED_TARGETS" in submit(site, remote).text
    assert endpoint.requests == []
    assert not Connection.unscoped.filter(organization=tenant.organization).exists()


def test_a_server_cant_ask_for_another_servers_token(site, remote):
    remote.resource["resource"] = "https://other.example.com/mcp"
    text = submit(site, remote).text
    assert ("different resource" in text, OFFER in text) == (True, False)


def test_a_server_that_only_wants_a_key_gets_no_connect_button(site, remote):
    remote.resource = None
    text = submit(site, remote).text
    assert ("It needs a credential" in text, OFFER in text) == (True, False)


def test_a_server_with_typed_oauth_settings_is_signed_in_to_and_then_saved(
    site, api, provider, auth, remote
):
    typed = {f"auth-{to_snake(name)}": value for name, value in auth.items()}
    back = site.get(provider.answer(submit(site, remote, **typed).headers["location"]))
    [server] = data(api.get("/mcp-servers"))
    assert back.headers["location"].endswith(server["serverId"])


def test_a_server_that_starts_to_ask_for_oauth_keeps_its_tools(site, api, agent, provider, remote):
    key = {"type": "bearer", "token": "an-old-key"}
    server = add_server(api, remote.mcp_url, agent, auth=key)
    form = {"url": remote.mcp_url, "auth-type": "none", "connect": "1"}
    left = site.post(f"/tools/edit/mcp/connection?id={server['serverId']}", data=form)
    assert site.get(provider.answer(left.headers["location"])).status_code == 302
    assert api.invoke(agent)["success"]
    assert "an-old-key" not in remote.got("tools/call")[0].headers["Authorization"]
