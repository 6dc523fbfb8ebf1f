"""Walks every page as each kind of stranger. A new page fails here until it is accounted for."""

import re

import pytest
from django.contrib.auth.tokens import default_token_generator

from agents_app.actions import create_agent_key
from oktivo.accounts.access import READ_SCOPES
from oktivo.accounts.models import AuditEntry
from tests.support.browser import Site
from tests.support.mcp_server import Scripted
from tests.support.pages import FILTERS, OWN_THINGS, PAGES
from tests.support.tenants import Tenant, data
from tests.support.world import World

# In the name of each thing that strangers mustn't see. An id won't do: a search box repeats it.
MARK = "zebra"
PUBLIC = {
    "/connect/{token}",
    "/oauth/callback",
    "/oauth/callback/{provider}",
    "/oauth/client/{provider}",
    "/login",
    "/login/code",
    "/login/sso",
    "/login/sso/callback",
    "/password/reset",
    "/password/reset/{user_id}/{token}",
}
# Enough for each action to get as far as looking its subject up.
SENT = {
    **{"decision": "approve", "name": "calendar", "command": "pause", "tools": "book"},
    **{"feature": "dynamic_tools", "dynamic_tools": "on", "ivr_call_transfer": "on"},
}
# The owner goes to these last, and in this order, since each takes something away.
LAST = ("/unlink", "/tools/{tool_id}/delete", "/delete", "/remove", "/plan", "/logout")
DOCUMENT = """{"openapi": "3.1.0", "info": {"title": "zebra"},
"servers": [{"url": "https://example.com"}], "paths": {"/zebra": {"get": {}}}}"""


class PageWorld(World):
    """With what only pages have, and with the mark in its names."""

    def __init__(self, server, endpoint, remote):
        super().__init__(server, endpoint, remote)
        api, tenant, agent = self.api, self.tenant, self.ids["agent_id"]
        data(api.patch(f"/agents/{agent}", json={"name": MARK}))
        data(api.patch(f"/connections/{self.ids['connection_id']}", json={"name": MARK}))
        data(api.post(f"/agents/{agent}/versions"))
        marked = api.add_tool(endpoint.url, agent, toolName=MARK, requiresConfirmation=True)
        self.to_share_here = api.add_tool(endpoint.url, agentId=agent, toolName="here")["toolId"]
        held = api.invoke(agent, toolName=MARK, conversationId="c")
        key, other_key = (
            create_agent_key(tenant.actor, agent_id=agent, name=MARK)[0] for _ in range(2)
        )
        editor, colleague = tenant.add_user("editor"), tenant.add_user("editor")
        self.editor = Site(server, editor)
        wizard = self.editor.get(f"/tools/edit/client?id={marked['toolId']}")
        source = {"source": "text", "text": DOCUMENT}
        importing = self.editor.post("/tools/import/openapi", data=source)
        auth = {"type": "oauth2", "grant": "authorization_code", "clientId": "app"}
        auth |= {"authorizeUrl": endpoint.url, "tokenUrl": endpoint.url}
        diary = {"name": MARK, "origins": [endpoint.url], "auth": auth}
        diaries = [{**diary, "name": f"{MARK} {letter}"} for letter in "ab"]
        self.to_connect = [data(api.post("/connections", json=d))["connectionId"] for d in diaries]
        self.link = data(api.post(f"/connections/{self.to_connect[1]}/connect-link"))["url"]
        self.ids |= {
            "tool_id": marked["toolId"],
            "log_id": held["logId"],
            "inline_id": self.inline_id,
            "spare_id": api.add_tool(endpoint.url, toolName=f"spare_{MARK}")["toolId"],
            "key_id": key.id,
            "other_key_id": other_key.id,
            "organization_id": tenant.organization.id,
            "user_id": colleague.id,
            "token": default_token_generator.make_token(colleague),
            "wizard_id": re.search(r"draft=(\w+)", wizard.headers["location"])[1],
            "draft_id": re.search(r"imp_\w+", importing.headers["location"])[0],
            "number": 1,
            "provider": "any",
        }

    def visit(self, site, page):
        ids, asked = dict(self.ids), ""
        if page.address == "/agents/{agent_id}/tools/{tool_id}/delete":
            ids["tool_id"] = self.inline_id
        if page.address == "/agents/{agent_id}/tools/{tool_id}/share":
            ids["tool_id"] = self.to_share_here
        if page.address == "/tools/{tool_id}/share":
            ids["tool_id"] = self.to_share
        if page.address == "/settings/keys/{key_id}/revoke":
            ids["key_id"] = ids["other_key_id"]
        if page.address == "/connect/{token}":
            ids["token"] = self.link.rpartition("/")[2]
        if page.address.startswith("/integrations/{connection_id}/connect"):
            ids["connection_id"] = self.to_connect[0]
        if page.address == "/playground/{agent_id}/call":
            asked = "?tool=book"
        sent = SENT | {"tool": "book" if asked else ids["spare_id"]}
        url = page.address.format(**ids) + asked
        return site.request(page.method, url, data=sent if page.method == "POST" else None)

    def count_changes(self):
        return AuditEntry.unscoped.filter(customer_id=self.tenant.customer.id).count()


@pytest.fixture
def world(server, endpoint):
    with Scripted() as remote:
        yield PageWorld(server, endpoint, remote)


def needs_sign_in(response):
    return response.headers.get("location", "").startswith("/login?next=")


def test_every_page_is_accounted_for():
    assert {page.address for page in PAGES if "{" not in page.address} - PUBLIC == OWN_THINGS
    assert {page.address for page in PAGES if page.rules.role == "anyone"} == PUBLIC


def test_every_page_refuses_every_stranger_and_admits_its_owner(server, world, endpoint):
    tenant, changes = world.tenant, world.count_changes()
    anonymous, outsider = Site(server), Site(server, Tenant(server).admin)
    neighbour = Site(server, tenant.add_user("editor", tenant.add_customer()))
    viewer, admin = Site(server, tenant.add_user("viewer")), Site(server, tenant.admin)
    in_order = sorted(
        PAGES, key=lambda page: next((n for n, end in enumerate(LAST) if page[1].endswith(end)), -1)
    )

    for page in in_order:
        where, role, scope = page[:2], page.rules.role, page.rules.scope
        assert needs_sign_in(world.visit(anonymous, page)) == (role != "anyone"), where
        if role == "anyone":
            continue
        only_looks = page.method == "GET" and role == "user" and scope in (None, *READ_SCOPES)
        is_for_viewers = only_looks or page.address in ("/logout", "/password", "/second-factor")
        seen = world.visit(viewer, page).status_code
        assert seen < 400 if is_for_viewers else seen == 403, where
        for stranger, roles in ((neighbour, ["user"]), (outsider, ["user", "admin"])):
            response = world.visit(stranger, page)
            assert MARK not in response.text, where
            if role not in roles:
                assert response.status_code == 403, where
            elif "{" in page.address:
                assert response.status_code == 404, where
            else:
                assert response.status_code < 500, where
    assert (world.count_changes(), endpoint.requests) == (changes, [])

    # The refusals above mean something only if the owner gets through.
    superadmin = Site(server, tenant.add_user("admin", is_superadmin=True))
    owners = {"anyone": anonymous, "user": world.editor, "admin": admin, "superadmin": superadmin}
    for page in in_order:
        # That one would start a run over every other test's organization too.
        if page[:2] != ("POST", "/superadmin/migration"):
            response = world.visit(owners[page.rules.role], page)
            assert response.status_code in (200, 204, 301, 302, 400, 409), page[:2]
            assert not needs_sign_in(response), page[:2]


def test_an_id_in_a_query_shows_a_stranger_nothing(server, world, endpoint):
    tenant, other = world.tenant, Tenant(server)
    customer = tenant.add_customer()
    askers = [
        (world.editor, world.api, True),
        (Site(server, other.admin), other.api, False),
        (
            Site(server, tenant.add_user("editor", customer)),
            tenant.key(customer_id=customer.id),
            False,
        ),
    ]
    for number, (site, api, is_owner) in enumerate(askers):
        own_tool = api.add_tool(endpoint.url, toolName=f"own_{number}")["toolId"]
        ids = {**world.ids, "own_agent_id": api.add_agent(), "own_tool_id": own_tool}
        for address in FILTERS:
            response = site.get(address.format(**ids), follow_redirects=True)
            assert (response.status_code, MARK in response.text) == (200, is_owner), address
