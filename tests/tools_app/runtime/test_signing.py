"""Whose secret signs a request: no customer can get one that verifies as another's."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from standardwebhooks import Webhook, WebhookVerificationError

from agents_app.models import Agent
from tests.support.browser import Site
from tests.support.tenants import data
from tests.support.tools import migrate
from tests.support.wizard import Wizard
from tools_app.models import Revision, Tool


@pytest.fixture
def editor(tenant):
    return tenant.signed_in(tenant.add_user("editor"))


@pytest.fixture
def signers(api, tenant, agent, endpoint):
    """Gives the owners of the secrets under which the latest request verifies."""
    owners = {"organization": "", "own": tenant.customer.id, "other": tenant.add_customer().id}
    secrets = {
        name: data(api.get("/signing-secret", params={"customerUID": owner}))["secret"]
        for name, owner in owners.items()
    }

    def verifies(secret):
        request = endpoint.requests[-1]
        try:
            return bool(Webhook(secret).verify(request.body, dict(request.headers)))
        except WebhookVerificationError:
            return False

    def find(_answer):
        found = [name for name, secret in secrets.items() if verifies(secret)]
        endpoint.requests.clear()
        return found

    return find


@pytest.mark.parametrize("kind", ["webhook", "function"])
def test_whoever_saved_a_tool_last_decides_its_secret(api, editor, agent, endpoint, signers, kind):
    tool = editor.add_tool(endpoint.url, agent, kind=kind)
    route = f"/shared-tools/{tool['toolId']}"
    assert tool["signedWith"] == "customer"
    assert signers(api.invoke(agent)) == signers(editor.post(f"{route}/test", json={})) == ["own"]
    data(editor.post(f"/agents/{agent}/versions", json={}))

    for is_active in (False, True):
        data(api.patch(route, json={"isActive": is_active}))
    assert signers(api.invoke(agent)) == ["own"]

    assert data(api.patch(route, json={"path": "/checked"}))["signedWith"] == "organization"
    assert signers(editor.invoke(agent)) == ["organization"]
    changed = {"toolId": tool["toolId"], "path": "/mine"}
    assert signers(editor.post("/dynamic-tools/verify", json=changed)) == ["own"]

    data(editor.patch(f"/agents/{agent}", json={"liveVersion": 1}))
    assert signers(editor.invoke(agent)) == ["own"]
    data(editor.patch(f"/agents/{agent}", json={"liveVersion": None}))
    data(editor.post(f"{route}/restore", json={"revision": 1}))
    assert signers(editor.invoke(agent)) == ["own"]


@pytest.mark.parametrize(
    ("sets_url", "adds_tool", "signer"),
    [("api", "api", "organization"), ("editor", "api", "own"), ("api", "editor", "own")],
)
def test_a_callback_is_the_organizations_only_if_admins_chose_its_url_and_tool(
    request, api, agent, endpoint, signers, sets_url, adds_tool, signer
):
    changes = {"toolCallbackUrl": endpoint.url}
    data(request.getfixturevalue(sets_url).patch(f"/agents/{agent}", json=changes))
    request.getfixturevalue(adds_tool).add_tool("", agentId=agent, kind="local")
    assert signers(api.invoke(agent)) == [signer]


def test_the_shared_copy_of_a_members_tool_keeps_their_secret(
    api, editor, agent, endpoint, signers
):
    inline = editor.add_tool(endpoint.url, agentId=agent, kind="webhook")["toolId"]
    migrate(api)
    data(editor.delete(f"/dynamic-tools/{inline}"))
    assert signers(editor.invoke(agent)) == ["own"]


def test_the_wizard_warns_before_a_save_changes_the_secret(site, editor, endpoint):
    tool = editor.add_tool(endpoint.url, kind="webhook")
    wizard = Wizard(site, f"/tools/edit/webhook?id={tool['toolId']}")
    assert "Once you save" not in wizard.get("verify").text
    wizard.post("basics", {"toolDescription": "Reworded"})
    assert "Once you save, its requests are signed" in wizard.get("verify").text


def test_a_secret_is_shown_only_to_its_owners(api, tenant, agent, editor):
    own, other = (f"?customerUID={each.id}" for each in (tenant.customer, tenant.add_customer()))
    viewer = tenant.signed_in(tenant.add_user("viewer"))
    for_agent = tenant.key(customer_id=tenant.customer.id, agent_id=agent)
    secret = data(editor.get(f"/signing-secret{own}"))["secret"]
    assert editor.get(f"/signing-secret{other}").status_code == 404
    assert editor.get("/signing-secret").status_code == 403
    assert editor.post(f"/signing-secret/rotate{own}").status_code == 403
    for stranger in (viewer, for_agent, tenant.key(["tools:write"])):
        assert stranger.get(f"/signing-secret{own}").status_code == 403

    with Site(tenant.server, tenant.add_user("editor")) as site:
        assert secret not in site.get("/settings/signing").text
        assert secret in site.post("/settings/signing").text

    before = data(api.get("/signing-secret"))
    assert data(api.post(f"/signing-secret/rotate{own}"))["secret"] != secret
    assert data(api.get("/signing-secret")) == before


def test_the_upgrade_finds_what_members_saved(api, tenant, editor, agent, endpoint):
    lent = {"name": "CRM", "origins": [endpoint.url], "auth": {"type": "bearer", "token": "t"}}
    lent = {"connectionId": data(api.post("/connections", json=lent))["connectionId"]}

    def add(author, name, **fields):
        tool = author.add_tool(endpoint.url, toolName=name, kind="webhook", **fields)
        return f"/shared-tools/{tool['toolId']}"

    add(api, "admins")
    data(api.patch(add(editor, "switched"), json={"isActive": False}))
    data(api.patch(add(editor, "taken_over"), json={"path": "/checked"}))
    reworded = add(api, "reworded", customerUID=tenant.customer.id, **lent)
    data(editor.patch(reworded, json={"toolDescription": "Reworded"}))
    add(editor, "copied", agentId=agent)
    migrate(api)
    data(editor.patch(f"/agents/{agent}", json={"toolCallbackUrl": endpoint.url}))
    api.add_agent(toolCallbackUrl=endpoint.url)

    tools = Tool.unscoped.filter(organization=tenant.organization)
    revisions = Revision.unscoped.filter(tool__in=tools)
    agents = Agent.unscoped.filter(organization=tenant.organization)
    saved = set(revisions.filter(is_saved_by_member=True))
    tools.update(is_saved_by_member=False)
    revisions.update(is_saved_by_member=False)
    agents.update(is_callback_set_by_member=False)
    upgrade = import_module("tools_app.migrations.0003_note_what_members_saved")
    upgrade.note_what_members_saved(apps, SimpleNamespace(connection=connection))

    names = sorted(tool.name for tool in tools.filter(is_saved_by_member=True))
    assert names == ["copied", "copied", "reworded", "switched"]
    assert set(revisions.filter(is_saved_by_member=True)) == saved
    assert [each.id for each in agents.filter(is_callback_set_by_member=True)] == [agent]
