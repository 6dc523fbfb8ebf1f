"""A secret's life: found in clear, replaced, needed, and erased."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db.migrations.loader import MigrationLoader
from django.db.models import F
from pydantic.alias_generators import to_snake

from logs_app.models import CallLog
from oktivo.connections.encryption import decrypt
from oktivo.connections.models import Connection, ReplacedSecret
from tests.support.mcp_server import Scripted, add_server
from tests.support.servers import wait_for
from tests.support.stored_text import rows_as_text
from tests.support.tenants import data
from tests.support.tools import (
    NEW_TOKEN,
    TOKEN,
    add_connection,
    bearer,
    change,
    edit,
    freeze,
    restore,
    route,
    sent_token,
)
from tests.support.wizard import Wizard
from tools_app.actions.connections import purge_unused_secrets
from tools_app.models import McpServer, Revision, Tool

KEY, OLD_KEY = "sk_live_9f8e7d6c5b4a3210", "sk_live_0123a4b5c6d7e8f9"
UPGRADE = import_module("tools_app.migrations.0005_move_clear_credentials")
USES_PIN = [{"key": "X-Pin", "value": "{{secrets.pin}}"}]
WITH_PIN = {**bearer(), "secrets": {"pin": "4711"}}
WITHOUT_PIN = {"secrets": {"pin": None}}


def own_rows(tenant):
    connections = Connection.unscoped.filter(organization=tenant.organization)
    return connections, ReplacedSecret.unscoped.filter(connection__in=connections)


def let_a_day_pass(tenant):
    day, (connections, replaced) = timedelta(hours=25), own_rows(tenant)
    connections.update(updated_at=F("updated_at") - day)
    replaced.update(created_at=F("created_at") - day, saved_at=F("saved_at") - day)
    revisions = Revision.unscoped.filter(tool__organization=tenant.organization)
    revisions.update(created_at=F("created_at") - day)
    purge_unused_secrets()


def decryptable(tenant):
    return str([decrypt(row.sealed_auth) for rows in own_rows(tenant) for row in rows])


def test_the_api_refuses_a_key_in_clear(api, endpoint):
    tool = {"toolName": "book", "toolDescription": "Books", "baseUrl": endpoint.url}
    for place in ({"headers": [{"key": "X-Clinic-Key", "value": KEY}]}, {"path": f"/?k={KEY}"}):
        refused = api.post("/shared-tools", json=tool | place)
        assert (refused.status_code, KEY in refused.text) == (400, False)
    api.add_tool(endpoint.url, path="/?sort_key=name")


def test_the_wizard_encrypts_a_typed_key_and_any_value_marked_secret(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, headers=[{"key": "X-Branch", "value": "rosebud"}])
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    rows = {
        "headers_key": ["X-Clinic-Key", "X-Branch"],
        "headers_value": [KEY, "rosebud"],
        "headers_enabled": ["on", "secret"],
    }
    wizard.post("endpoint", rows)
    wizard.post("verify", do="save:untested")
    log = api.log(api.invoke(agent))
    sent = endpoint.requests[0].headers
    assert (sent["X-Clinic-Key"], sent["X-Branch"]) == (KEY, "rosebud")
    shown = f"{log}{api.get(route(tool)).text}{api.get(f'{route(tool)}/revisions').text}"
    assert KEY not in shown
    assert "rosebud" not in shown


def test_marking_a_value_secret_leaves_the_tools_auth(site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    row = {"headers_key": "X-Branch", "headers_value": "rosebud", "headers_enabled": "secret"}
    wizard.post("endpoint", row)
    wizard.post("verify", do="save:untested")
    assert sent_token(api, agent, endpoint) == TOKEN
    assert endpoint.requests[0].headers["X-Branch"] == "rosebud"


@pytest.mark.parametrize("credential", ["none", "own", "shared"])
def test_an_upgrade_encrypts_stored_keys_and_every_version_sends_what_it_did(
    tenant, api, agent, endpoint, credential
):
    auth = {
        "none": {},
        "own": {"auth": bearer()},
        "shared": {"connectionId": add_connection(api, endpoint.url)},
    }[credential]
    pinned = api.add_agent()
    tool = api.add_tool(endpoint.url, agent, pinned, **auth)
    freeze(api, pinned)
    edit(api, tool, toolDescription="Reworded")
    log_id = api.invoke(agent)["logId"]
    wait_for(CallLog.unscoped.filter(id=log_id, running_until=None).exists)

    # As an earlier release stored them.
    stored = Tool.unscoped.get(id=tool["toolId"])
    for row, key in zip(
        [*stored.revisions.order_by("number"), stored], (OLD_KEY, KEY, KEY), strict=True
    ):
        row.fields["headers"] = [{"key": "X-Clinic-Key", "value": key, "enabled": True}]
        row.fields["path"] = "/visits?consumer_key=ck%2B77a1&sort_key=name"
        row.fields["fixedParams"] = {"api_key": key}
        row.save()
    detail = CallLog.unscoped.get(id=log_id).detail
    detail["request"]["url"] += stored.fields["path"]
    detail["request"]["headers"]["X-Clinic-Key"] = KEY
    CallLog.unscoped.filter(id=log_id).update(plain_detail=detail, packed_detail=None)
    assert UPGRADE.move_all(AppsBeforeCompression())

    rows = (
        Tool.unscoped.filter(id=stored.id),
        stored.revisions,
        CallLog.unscoped.filter(id=log_id),
    )
    left = str([rows_as_text(each) for each in (*rows, own_rows(tenant)[0])])
    assert not [clear for clear in (KEY, OLD_KEY, "77a1") if clear in left]
    edit(api, tool, toolDescription="Saved again")
    for agent_id, key in ((agent, KEY), (pinned, OLD_KEY)):
        assert sent_token(api, agent_id, endpoint) == (TOKEN if auth else "")
        request = endpoint.requests[-1]
        assert request.headers["X-Clinic-Key"] == request.json()["api_key"] == key
        assert request.target == "/visits?consumer_key=ck%2B77a1&sort_key=name"


class AppsBeforeCompression:
    def get_model(self, name):
        if name != "logs_app.CallLog":
            return apps.get_model(name)
        state = MigrationLoader(None).project_state(("logs_app", "0004_callers_of_calls"))
        return state.apps.get_model(name)


def test_an_upgrade_encrypts_an_mcp_servers_key(api, agent):
    with Scripted() as remote:
        server = McpServer.unscoped.get(id=add_server(api, remote.url, agent)["serverId"])
        server.headers = [{"key": "X-Key", "value": KEY, "enabled": True}]
        server.url += "/s/q7Lm2xTz9wB4nR8cV1kY6dHs/mcp"
        server.save()
        tool = server.tools.get()
        for row in (tool, *tool.revisions.all()):
            row.fields["headers"] = server.headers
            row.fields |= {"baseUrl": server.url, "fixedParams": {"api_key": OLD_KEY}}
            row.save()
        assert UPGRADE.move_all(AppsBeforeCompression())

        shown = api.get("/mcp-servers").text + api.get("/shared-tools").text
        assert not [clear for clear in (KEY, OLD_KEY, "q7Lm2x") if clear in shown]
        data(api.patch(f"/mcp-servers/{server.id}", json={"name": "Renamed"}))
        assert api.invoke(agent, {"slot": "S7"})["success"]
        [call] = remote.got("tools/call")
        assert (call.headers["X-Key"], call.target) == (KEY, "/s/q7Lm2xTz9wB4nR8cV1kY6dHs/mcp")
        assert call.json()["params"]["arguments"]["api_key"] == OLD_KEY


@pytest.mark.parametrize("name", ["client_secret", "refresh_token"])
def test_the_form_removes_an_optional_secret_and_then_shows_it_empty(
    site, api, agent, endpoint, name
):
    auth = {
        "type": "oauth2",
        "grant": "authorization_code",
        "authorizeUrl": f"{endpoint.url}/authorize",
        "tokenUrl": f"{endpoint.url}/token",
        "clientId": "app",
    }
    secrets = {"clientSecret": "the-client-secret", "refreshToken": "the-refresh-token"}
    tool = api.add_tool(endpoint.url, agent, auth=auth | secrets)
    path = f"/tools/edit/client?id={tool['toolId']}"
    wizard = Wizard(site, path)
    assert wizard.get("settings").text.count(">Set<") == 2
    entered = {f"auth-{to_snake(key)}": value for key, value in auth.items()}
    wizard.post("settings", entered | {f"auth-remove_{name}": "on"})
    wizard.post("verify", do="save:untested")

    left = data(api.get(route(tool)))["auth"]["optionalSecrets"]
    assert left == [each for each in secrets if to_snake(each) != name]
    page = Wizard(site, path).get("settings").text
    assert (page.count(">Set<"), f"auth-remove_{name}" in page) == (1, False)


def test_a_restore_brings_back_a_replaced_secret_for_a_day(tenant, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    freeze(api, agent)
    edit(api, tool, auth=bearer("tok-mistyped"))
    edit(api, tool, auth=bearer(NEW_TOKEN))
    for revision, token in ((1, TOKEN), (2, "tok-mistyped"), (3, NEW_TOKEN)):
        assert data(restore(api, tool, revision=revision))["warnings"] == []
        assert sent_token(api, agent, endpoint) == token
    assert data(api.get(f"{route(tool)}/revisions"))[0]["changes"][0]["field"] == "auth"

    let_a_day_pass(tenant)
    assert TOKEN not in decryptable(tenant)
    [warning] = data(restore(api, tool, revision=1))["warnings"]
    assert "keeps its present secret" in warning
    assert sent_token(api, agent, endpoint) == NEW_TOKEN


def test_the_pages_say_where_a_secret_goes(tenant, site, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    freeze(api, agent)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    wizard.post("settings", {"auth-type": "bearer", "auth-token": NEW_TOKEN})
    page = wizard.get("verify").text
    assert "credential reaches Front desk" in page
    assert "This edit won't reach" not in page

    wizard.post("verify", do="save:untested")
    let_a_day_pass(tenant)
    history = f"/tools/{tool['toolId']}/history"
    site.post(f"/tools/{tool['toolId']}/history/restore", data={"revision": 1, "seen": 2})
    page = site.get(history).text
    assert "keeps its present secret" in page
    assert "as it was" not in page


def test_a_connections_new_secret_is_undone_for_its_old_origins_only(
    tenant, site, api, agent, endpoint, elsewhere
):
    connection = add_connection(api, endpoint.url)
    address, tool = (
        f"/connections/{connection}",
        api.add_tool(endpoint.url, agent, connectionId=connection),
    )
    assert api.post(f"{address}/restore").status_code == 409
    edit(api, tool, path="/b")
    wider = {"origins": [endpoint.url, elsewhere.url], "auth": bearer(NEW_TOKEN)}
    data(api.patch(address, json=wider))
    assert "Diary keeps its new secret" in data(restore(api, tool))["warnings"][0]
    assert tenant.signed_in(tenant.add_user("editor")).post(f"{address}/restore").status_code == 403

    assert "Undo new secret" in site.get("/integrations").text
    site.post(f"/integrations/{connection}/restore")
    assert data(api.get(address))["origins"] == [endpoint.url]
    assert sent_token(api, agent, endpoint) == TOKEN


def test_a_connections_new_customer_cannot_undo_its_way_to_the_old_secret(tenant, api, endpoint):
    address = f"/connections/{add_connection(api, endpoint.url)}"
    data(api.patch(address, json={"auth": bearer(NEW_TOKEN)}))
    data(api.patch(address, json={"customerUID": tenant.customer.id}))
    assert tenant.signed_in(tenant.add_user("editor")).post(f"{address}/restore").status_code == 409


def test_an_mcp_servers_secret_can_be_undone_and_stays_while_needed(tenant, site, api, agent):
    with Scripted() as remote:
        server_id = add_server(api, remote.url, agent, auth=WITH_PIN, headers=USES_PIN)["serverId"]
        address = f"/mcp-servers/{server_id}"
        freeze(api, agent)
        refused = api.patch(address, json={"auth": WITHOUT_PIN, "headers": []})
        assert "pinned version of Front desk" in refused.json()["message"]

        data(api.patch(address, json={"auth": {"type": "api_key", "token": NEW_TOKEN}}))
        assert "Undo new secret" in site.get(f"/tools/edit/mcp?id={server_id}").text
        site.post(f"/tools/edit/mcp/restore?id={server_id}")
        assert api.invoke(agent, {"slot": "S7"})["success"]
        assert remote.got("tools/call")[0].headers["Authorization"] == f"Bearer {TOKEN}"
        assert data(api.post(f"{address}/restore"))["auth"]["type"] == "api_key"

        data(api.patch(address, json={"customerUID": tenant.customer.id}))
        assert api.post(f"{address}/restore").status_code == 409


def test_a_connection_keeps_the_origins_and_named_secrets_that_are_needed(
    site, api, agent, endpoint, elsewhere
):
    connection = add_connection(api, endpoint.url, elsewhere.url, auth=WITH_PIN)
    tool = api.add_tool(endpoint.url, agent, connectionId=connection, headers=USES_PIN)
    losses = ({"origins": [elsewhere.url]}, {"auth": WITHOUT_PIN})

    def refusals():
        replies = [api.patch(f"/connections/{connection}", json=loss) for loss in losses]
        return {each.json()["message"].partition(" needed by ")[2] for each in replies}

    assert refusals() == {"book"}
    freeze(api, agent)
    api.delete(route(tool))
    assert refusals() == {"book in the pinned version of Front desk"}
    page = site.get("/integrations").text
    assert ("Front desk" in page, "Not used" in page) == (True, False)
    assert api.invoke(agent)["success"]
    change(api, agent, liveVersion=None)
    for loss in losses:
        data(api.patch(f"/connections/{connection}", json=loss))


def test_a_tool_keeps_a_named_secret_that_it_or_a_pinned_version_needs(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=WITH_PIN, headers=USES_PIN)
    for loss in ({"auth": WITHOUT_PIN}, {"connectionId": add_connection(api, endpoint.url)}):
        assert "pin is still needed by book" in api.patch(route(tool), json=loss).json()["message"]
    freeze(api, agent)
    refused = api.patch(route(tool), json={"auth": WITHOUT_PIN, "headers": []})
    assert "pinned version of Front desk" in refused.json()["message"]
    assert api.invoke(agent)["success"]
    change(api, agent, liveVersion=None)
    edit(api, tool, auth=WITHOUT_PIN, headers=[])


def test_a_secret_is_erased_once_nothing_can_use_it(tenant, api, agent, endpoint, elsewhere):
    def add(name, *agents, **fields):
        return api.add_tool(
            endpoint.url, *agents, toolName=name, auth=bearer(f"tok-{name}"), **fields
        )

    gone, published = api.add_agent(), add("book", agent)
    freeze(api, agent)
    add("live")
    add("orphaned", agentId=gone)
    api.delete(f"/agents/{gone}")
    api.delete(route(add("restorable")))
    edit(api, add("removed"), auth=None)
    edit(api, add("moved"), baseUrl=elsewhere.url, auth=None)
    edit(api, published, baseUrl=elsewhere.url, auth=None)
    edit(api, published, isActive=False)

    def kept():
        names = ("book", "live", "restorable", "orphaned", "removed", "moved")
        return [name for name in names if f"tok-{name}" in decryptable(tenant)]

    purge_unused_secrets()
    assert {"removed", "moved"} < set(kept())
    let_a_day_pass(tenant)
    assert kept() == ["book", "live", "restorable"]
    edit(api, published, isActive=True)
    assert sent_token(api, agent, endpoint) == "tok-book"


def test_a_copy_of_basic_auth_without_its_password_is_warned_of(api, endpoint):
    tool = api.add_tool(endpoint.url, auth={"type": "basic", "username": "desk", "password": TOKEN})
    copy = api.add_tool(endpoint.url, toolName="copy", auth=tool["auth"])
    keyed = api.add_tool(endpoint.url, toolName="keyed", auth={"type": "basic", "username": KEY})
    assert (tool["warnings"], keyed["warnings"]) == ([], [])
    assert "no password" in copy["warnings"][0]
