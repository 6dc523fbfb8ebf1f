"""Rows that an older or a newer release stored, as in a rolling upgrade."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import connection
from django.db.models import F

from oktivo.accounts.models import ApiKey, Organization
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.connections.models import Connection
from oktivo.core.stored import STORED_TOOL
from tests.support.tenants import INTERNAL, Api, data
from tools_app.drafts import draft_from, get_draft, keep_draft, plan_draft
from tools_app.models import Claim, Draft, Tool

GUARD = {"laterGuard": ["only members"], "$inUse": ["laterGuard"]}
BEARER = {"type": "bearer", "token": "a-long-token"}


def stored(table, column, value):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, fields FROM {table} WHERE {column} = %s ORDER BY id", [value])
        return {row_id: json.loads(text) for row_id, text in cursor.fetchall()}


def refresh(tenant):
    Organization.unscoped.filter(id=tenant.organization.id).update(revision=F("revision") + 1)


def rewrite(tenant, table, column, value, changes, without=()):
    for row_id, fields in stored(table, column, value).items():
        fields = {k: v for k, v in (fields | changes).items() if k not in without}
        with connection.cursor() as cursor:
            query = f"UPDATE {table} SET fields = %s WHERE id = %s"
            cursor.execute(query, [json.dumps(fields), row_id])
    refresh(tenant)


@pytest.fixture
def tool(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, toolName="other")
    return api.add_tool(endpoint.url, agent, auth=BEARER)["toolId"]


def open_everything(api, site, agent, tool):
    for path in ("/shared-tools", "/agents", f"/shared-tools/{tool}/revisions"):
        data(api.get(path))
    data(api.get(f"/agents/{agent}/versions"))
    data(api.get(f"/agents/{agent}/tools"))
    pages = ["/tools", f"/tools/{tool}", f"/tools/{tool}/history", f"/tools/edit/client?id={tool}"]
    pages += [f"/agents/{agent}{tab}" for tab in ("", "/voice", "/tools", "/versions", "/connect")]
    for path in pages:
        assert site.get(path, follow_redirects=True).status_code == 200, path


@pytest.mark.parametrize("pinned", [None, 1])
def test_missing_fields_take_defaults_and_unused_unknown_ones_are_kept(
    tenant, api, site, agent, tool, pinned
):
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": pinned}))
    later, absent = {"later": 5}, ("$inUse", "transfers", "variables", "sensitiveParams")
    rewrite(tenant, "agents_app_agent", "id", agent, later, absent)
    rewrite(tenant, "tools_app_version", "agent_id", agent, later, absent)
    rewrite(tenant, "tools_app_tool", "id", tool, later, absent)
    rewrite(tenant, "tools_app_revision", "tool_id", tool, later, absent)

    assert api.invoke(agent)["success"]
    open_everything(api, site, agent, tool)
    for path, table, row_id, change in (
        (f"/agents/{agent}", "agents_app_agent", agent, {"name": "Desk"}),
        (f"/shared-tools/{tool}", "tools_app_tool", tool, {"displayName": "Book"}),
    ):
        data(api.put(path, json=data(api.get(path)) | change))
        assert stored(table, "id", row_id)[row_id]["later"] == 5
        assert api.patch(path, json=later).status_code == 400
    assert data(api.post(f"/shared-tools/{tool}/restore", json={}))["displayName"] == ""


@pytest.mark.parametrize(
    "changes",
    [
        GUARD,
        {"effect": "later"},
        {"headers": [{"key": "X-A", "value": "1", "laterFlag": True}], "$inUse": ["headers"]},
    ],
)
def test_a_tool_with_an_unreadable_setting_in_use_stops_alone_and_keeps_it(
    server, tenant, api, site, agent, tool, endpoint, changes
):
    rewrite(tenant, "tools_app_tool", "id", tool, changes)
    for edit in ({"displayName": "Book"}, {"isActive": False}, {"isActive": True}):
        data(api.patch(f"/shared-tools/{tool}", json=edit))
    name = next(iter(changes))
    assert stored("tools_app_tool", "id", tool)[tool][name] == changes[name]

    data(api.post(f"/agents/{agent}/versions"))
    for pinned in (None, 1):
        data(api.patch(f"/agents/{agent}", json={"liveVersion": pinned}))
        refused = api.invoke(agent)
        assert f"can't read: {name}" in json.dumps(api.log(refused))
    assert not api.post(f"/shared-tools/{tool}/test", json={}).json()["success"]
    assert endpoint.requests == []
    assert api.invoke(agent, toolName="other")["success"]
    handed = data(Api(server).get(f"/internal/agent-tools/{agent}", headers=INTERNAL))
    assert [each["toolName"] for each in handed] == ["other"]
    assert api.post(f"/shared-tools/{tool}/restore", json={}).status_code == 409
    open_everything(api, site, agent, tool)


def test_an_agents_unreadable_safeguard_holds_through_edits_and_versions(
    tenant, api, agent, tool, endpoint
):
    rewrite(tenant, "agents_app_agent", "id", agent, {"model": {"provider": "later", "name": "m"}})
    assert api.invoke(agent, toolName="other")["success"]
    rewrite(tenant, "agents_app_agent", "id", agent, GUARD)
    data(api.patch(f"/agents/{agent}", json={"name": "Desk"}))
    assert not api.invoke(agent)["success"]
    data(api.post(f"/agents/{agent}/versions"))
    data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    rewrite(tenant, "agents_app_agent", "id", agent, {}, ["laterGuard"])
    assert not api.invoke(agent)["success"]
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("changes", "works"), [({"later": 1}, True), (GUARD, False), ({"type": "later"}, False)]
)
def test_a_credential_is_used_only_if_it_is_understood(tenant, api, agent, tool, changes, works):
    own = Connection.unscoped.get(id=Tool.unscoped.get(id=tool).connection_id)
    own.sealed_auth = encrypt(decrypt(own.sealed_auth) | changes)
    own.save()
    refresh(tenant)
    assert api.invoke(agent)["success"] is works
    assert api.invoke(agent, toolName="other")["success"]


def test_drafts_holds_and_keys_open_with_fields_of_a_later_release(
    tenant, api, site, agent, endpoint
):
    address = site.get("/tools/new/client", follow_redirects=True).url
    draft = Draft.unscoped.get(id=parse_qs(urlsplit(str(address)).query)["draft"][0])
    draft.sealed_state = encrypt(decrypt(draft.sealed_state) | {"later": 1})
    draft.save()
    assert site.get(address).status_code == site.get("/tools").status_code == 200

    api.add_tool(endpoint.url, agent, requiresConfirmation=True)
    held = api.invoke(agent)
    claim = Claim.unscoped.get(id=held["logId"])
    kept = decrypt(claim.sealed_call)
    kept["call"]["later"] = 1
    claim.sealed_call = encrypt(kept)
    claim.save()
    ApiKey.unscoped.filter(organization=tenant.organization).update(scopes=["invoke", "later"])
    refresh(tenant)
    path = f"/agents/{agent}/confirmations/{held['confirmation']['id']}"
    assert api.post(path, json={"decision": "approve"}).json()["success"]


def test_what_is_stored_names_the_fields_that_are_off_their_defaults(api, tool):
    data(api.patch(f"/shared-tools/{tool}", json={"requiresConfirmation": True}))
    in_use = stored("tools_app_tool", "id", tool)[tool]["$inUse"]
    assert "requiresConfirmation" in in_use
    assert "timeoutMs" not in in_use
    assert STORED_TOOL.read({"toolName": "Not valid"}).needed == {"toolName"}


def test_an_edit_that_a_later_release_began_can_be_saved(tenant, tool):
    draft = draft_from(tenant.actor, Tool.unscoped.get(id=tool))
    draft.fields["later"] = draft.opened_fields["later"] = 1
    keep_draft(tenant.actor, draft)
    assert plan_draft(tenant.actor, get_draft(tenant.actor, draft.id)).spec.tool_name == "book"


def test_a_tool_that_cant_be_read_says_so_on_its_page_and_in_the_api(tenant, api, site, tool):
    assert "Its calls fail" not in site.get(f"/tools/{tool}").text
    rewrite(tenant, "tools_app_tool", "id", tool, GUARD)
    assert "read: laterGuard" in site.get(f"/tools/{tool}").text
    assert "laterGuard" in data(api.get(f"/shared-tools/{tool}"))["warnings"][0]
