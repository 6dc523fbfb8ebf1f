import json

import pytest
from django.db import connection

from oktivo.accounts.access import ALL_SCOPES, Scope
from oktivo.core.errors import Conflict
from oktivo.core.redaction import MASK
from tests.support.mcp_server import Scripted, add_server
from tests.support.servers import wait_for
from tests.support.tenants import Tenant, data
from tests.support.tools import add_connection, bearer
from tests.tools_app.configuration.documents import (
    SECRET,
    agent_id,
    apply,
    audit,
    changes,
    clinic,
    export,
    refusal,
    tool,
)
from tools_app.configuration import apply as applier
from tools_app.models import Tool


def test_a_file_sets_up_a_customer_whose_calls_work(tenant, api, endpoint):
    config, before = clinic(endpoint.url), audit(tenant)
    preview = apply(api, config, dryRun=True)
    assert audit(tenant) == before
    assert apply(api, config) == preview
    assert [(each["kind"], each["name"]) for each in preview["changes"]] == [
        *(("customer", "Hill"), ("connection", "PMS"), ("tool", "book"), ("tool", "cancel")),
        *(("agent", "Desk"), ("tool", "hours"), ("link", "book"), ("link", "cancel")),
    ]
    assert audit(tenant)[len(before) :] == [
        *("customer.created", "connection.created", "tool.created", "tool.created"),
        *("agent.created", "tool.created", "tool.linked", "tool.linked"),
    ]
    assert api.invoke(
        agent_id(api), {"day": "Monday"}, variables={"caller_number": "+14155550123"}
    )["success"]
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {SECRET}"

    written = audit(tenant)
    assert changes(api, config) == changes(api, export(api), prune=True) == []
    assert audit(tenant) == written
    assert export(api)["sharedTools"][1] == config["sharedTools"][0]
    assert SECRET not in json.dumps([preview, export(api)])


def test_a_copy_elsewhere_waits_for_its_secrets(server, api, endpoint):
    config = clinic(endpoint.url)
    token_url = f"{endpoint.url}/token"
    config["connections"] += [
        {"name": name, "origins": [endpoint.url], "auth": auth}
        for name, auth in {
            "basic": {"type": "basic", "username": "ada", "password": "a password"},
            "key": {"type": "basic", "username": SECRET, "password": ""},
            "oauth": {
                "type": "oauth2",
                "tokenUrl": token_url,
                "clientId": "a",
                "clientSecret": "b",
            },
            "jwt": {"type": "oauth2", "grant": "jwt_bearer", "tokenUrl": token_url, "issuer": "a"},
            "login": {
                "type": "login",
                "loginUrl": token_url,
                "tokenPath": "t",
                "loginBody": {"password": SECRET},
            },
        }.items()
    ]
    apply(api, config)
    exported, other = export(api), Tenant(server).api
    assert "Desk lacks its secret variable api_key: enter it" in apply(other, exported)["warnings"]
    assert changes(other, exported) == []
    assert {each["status"] for each in data(other.get("/connections"))} == {"needs_sign_in"}
    for name in ("cancel", "hours"):
        assert other.invoke(agent_id(other), toolName=name)["error"] == "integration_unavailable"
    assert endpoint.requests == []

    apply(other, config)
    assert export(other) == exported
    assert other.invoke(agent_id(other), toolName="cancel")["success"]


def test_a_field_left_out_returns_to_its_default_but_a_secret_stays(api, endpoint):
    config = clinic(endpoint.url)
    config["agents"][0]["tools"][0] |= {"timeoutMs": 2000}
    config["agents"][0]["tools"][0]["auth"]["headerName"] = "X-Own"
    apply(api, config)
    hours = tool("hours", endpoint.url, auth={"type": "api_key"})
    result = apply(api, {"agents": [{"name": "Desk", "customer": "Hill", "tools": [hours]}]})
    assert "-timeoutMs: 2000" in result["changes"][1]["diff"]
    agent = data(api.get(f"/agents/{agent_id(api)}"))
    assert (agent["instructions"], agent["variables"]) == ("", {"api_key": f"{SECRET}4"})
    assert len(agent["linkedToolIds"]) == 2
    api.invoke(agent["agentId"], toolName="hours")
    assert endpoint.requests[0].method == "POST"
    assert endpoint.requests[0].headers["X-API-Key"] == f"{SECRET}2"


def test_a_secret_changes_only_when_a_new_one_is_given(api, endpoint):
    apply(api, config := clinic(endpoint.url))
    pms = config["connections"][0]
    pms["auth"]["token"] = "${PATH}"
    result = apply(api, config)
    assert (result["changes"], "${PATH} was ignored" in result["warnings"][0]) == ([], True)
    moved = {**pms, "origins": [endpoint.url, "https://example.com"]}
    assert list(refusal(api, {"connections": [moved]})) == ["connections.0.auth.token"]
    retyped = {**pms, "auth": {"type": "api_key"}}
    assert list(refusal(api, {"connections": [retyped]})) == ["connections.0.auth.token"]
    pms["auth"]["token"] = "another"
    assert changes(api, config) == [("update", "connection", "PMS")]


def test_secrets_in_requests_and_variables_are_masked_and_kept(api, agent, endpoint):
    variables = {"door": "open sesame", "lure": "${HOME}", "town": "Leeds"}
    data(api.patch(f"/agents/{agent}", json={"variables": variables}))
    header = [{"key": "Authorization", "value": "Bearer {{door}}"}]
    fixed = {"member": "A-1234", "password": "hunter2hunter2"}
    api.add_tool(endpoint.url, agent, headers=header, fixedParams=fixed, sensitiveParams=["member"])
    config = export(api)
    assert config["agents"][0]["variables"] == {"door": MASK, "lure": MASK, "town": "Leeds"}
    assert not any(value in json.dumps(config) for value in fixed.values())
    config["sharedTools"][0]["toolDescription"] = "Books again"
    assert changes(api, config) == [("update", "tool", "book")]
    api.invoke(agent)
    assert json.loads(endpoint.requests[0].body) == fixed


@pytest.mark.parametrize(
    ("mistake", "path"),
    [
        (
            {"tools": [tool("late", "https://example.com", timeoutMs=1)]},
            "agents.0.tools.0.timeoutMs",
        ),
        ({"tools": [tool("a", kind="local")] * 2}, "agents.0.tools.1"),
        ({"tools": [tool("a", kind="local", parent="a")]}, "agents.0.tools.0.parent"),
        ({"linkedTools": ["book", "boook"]}, "agents.0.linkedTools.1"),
        ({"connections": {"pms": "Other"}}, "agents.0.connections.pms"),
        ({"customer": "Nobody"}, "agents.0.customer"),
        ({"customer": "Harbour Clinic", "name": "front\xa0desk"}, "agents.0.name"),
        ({"instruction": "x"}, "agents.0.instruction"),
    ],
)
def test_a_mistake_is_named_and_nothing_changes(tenant, api, agent, endpoint, mistake, path):
    config, before = clinic(endpoint.url), (export(api), audit(tenant))
    config["agents"][0] |= mistake
    assert list(refusal(api, config)) == [path]
    assert (export(api), audit(tenant)) == before


def test_prune_deletes_only_tools_and_links(api, agent, endpoint):
    apply(api, clinic(endpoint.url))
    api.add_tool(endpoint.url, toolName="spare")
    api.add_tool(endpoint.url, agentId=agent, toolName="unlisted_agents")
    config = export(api)
    desk = config["agents"][1]
    del desk["tools"], desk["linkedTools"][0]
    config = {"sharedTools": [config["sharedTools"][2]], "agents": [desk]}
    assert changes(api, config) == []
    assert apply(api, config, prune=True, dryRun=True)["warnings"] == [
        "book wasn't pruned: the file still refers to it"
    ]
    assert changes(api, config, prune=True) == [
        *(("delete", "tool", "spare"), ("delete", "tool", "hours"), ("delete", "link", "book"))
    ]


def test_two_of_one_name_are_named(api):
    ids = [api.add_agent(name="Twin") for _ in range(2)]
    response = api.get("/config")
    assert response.status_code == 409
    assert all(each in response.text for each in ("Twin", *ids))
    refusal(api, {"agents": [{"name": "Twin"}]}, 409)


def test_a_key_reaches_only_what_it_may(tenant, api, agent, endpoint):
    apply(api, clinic(endpoint.url))
    shared = add_connection(api, endpoint.url, name="Hill's and everyone's")
    own = api.add_tool(endpoint.url, agentId=agent, toolName="own", connectionId=shared)
    limited = tenant.key(customer_id=tenant.customer.id)
    config = export(limited)
    assert "Hill" not in json.dumps(config)
    config["agents"][0]["tools"][0]["toolDescription"] = "Still has the admin's connection"
    assert changes(limited, config, prune=True) == [("update", "tool", "own")]
    assert data(api.get(f"/dynamic-tools/{own['toolId']}"))["connectionId"] == shared

    refusal(limited, {"customers": [{"name": "New"}]}, 403)
    refusal(limited, {"agents": [{"name": "Desk", "customer": "Hill"}]})
    refusal(limited, {"agents": [{"name": "Front desk", "linkedTools": ["book"]}]})
    refusal(limited, {"sharedTools": [tool("book", endpoint.url)]}, 409)
    refusal(tenant.key(ALL_SCOPES - {Scope.ORG_MANAGE}), {"customers": [{"name": "New"}]}, 403)
    refusal(tenant.key([Scope.TOOLS_WRITE]), config, 403)
    assert tenant.key([Scope.TOOLS_READ]).get("/config").status_code == 403
    assert (
        tenant.key(customer_id=tenant.customer.id, agent_id=agent).get("/config").status_code == 403
    )


def test_a_customers_connection_doesnt_capture_the_organizations_name(
    server, tenant, api, agent, endpoint
):
    whole = add_connection(api, endpoint.url, name="CRM")
    add_connection(api, endpoint.url, name="CRM", customerUID=tenant.customer.id)
    data(api.patch(f"/agents/{agent}", json={"connections": {"crm": whole}}))
    config, other = export(api), Tenant(server).api
    apply(other, config)
    assert export(other) == config
    assert config["agents"][0]["connections"] == {"crm": {"organization": "CRM"}}


def test_an_mcp_server_travels_with_its_tools(server, api, agent):
    with Scripted() as remote:
        add_server(api, remote.url, agent, name="Desk")
        config, other = export(api), Tenant(server).api
        apply(other, config)
        assert export(other) == config
        assert other.invoke(agent_id(other, "Front desk"))["success"]
        config["mcpServers"][0]["auth"] = bearer(SECRET)
        config["sharedTools"][0]["timeoutMs"] = 3000
        assert changes(other, config) == [
            ("update", "mcpServer", "Desk"),
            ("update", "tool", "book"),
        ]
        assert changes(other, config) == []


def test_others_can_write_during_the_plan_and_are_not_overwritten(
    tenant, api, endpoint, monkeypatch
):
    write, others = applier.DocumentWriter.write, ["Desk"]
    if connection.vendor != "sqlite":
        # There the organization's saves take turns, so the other one can only come first.
        api.add_agent(name=others.pop())

    def write_and_be_overtaken(*args):
        write(*args)
        if others:
            api.add_agent(name=others.pop())

    monkeypatch.setattr(applier.DocumentWriter, "write", write_and_be_overtaken)
    result = applier.apply_config(tenant.actor, {"agents": [{"name": "Desk", "language": "fr"}]})
    assert [each.action for each in result.changes] == ["update"]
    assert [each["language"] for each in data(api.get("/agents"))] == ["fr"]

    if connection.vendor == "sqlite":
        # Overtaken every time, it gives up rather than keep the write lock from calls.
        others.extend(f"Other {number}" for number in range(10))
        with pytest.raises(Conflict, match="Others kept saving"):
            applier.apply_config(tenant.actor, {"agents": [{"name": "Desk", "language": "de"}]})
        assert "de" not in [each["language"] for each in data(api.get("/agents"))]


def test_a_sync_during_the_plan_keeps_its_findings(tenant, api, agent, monkeypatch):
    with Scripted() as remote:
        add_server(api, remote.url, agent, name="Desk")
        [server] = data(api.get("/mcp-servers"))
        path, config = f"/mcp-servers/{server['serverId']}", export(api)
        config["mcpServers"][0]["auth"] = bearer(SECRET)
        write, synced = applier.DocumentWriter.write, []

        def sync():
            data(api.post(f"{path}/sync"))
            synced.append(data(api.get(path))["syncedAt"])

        def write_and_be_synced(*args):
            write(*args)
            if not synced:
                sync()

        if connection.vendor == "sqlite":
            monkeypatch.setattr(applier.DocumentWriter, "write", write_and_be_synced)
        else:
            sync()
        applier.apply_config(tenant.actor, config)
    saved = data(api.get(path))
    assert (saved["auth"], saved["syncedAt"]) == ({"type": "bearer"}, synced[-1])


def test_a_missing_secret_is_asked_for_in_the_pages(api, site, endpoint):
    config = {"connections": [{"name": "A", "baseUrl": endpoint.url, "auth": {"type": "bearer"}}]}
    apply(api, config)
    [shown] = data(api.get("/connections"))
    assert shown["auth"] == {"type": "bearer", "missingSecrets": ["token"]}
    form = f"/integrations/{shown['connectionId']}"
    assert site.get(f"{form}/connect").headers["location"] == form
    assert ">Replace<" not in site.get(form).text
    path = f"/connections/{shown['connectionId']}"
    assert data(api.patch(path, json=shown))["status"] == "needs_sign_in"
    assert data(api.patch(path, json={"auth": {"token": SECRET}}))["status"] == "ready"
    assert ">Replace<" in site.get(form).text


def test_a_value_made_a_secret_by_a_file_leaves_old_logs(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, fixedParams={"door": "open sesame"})
    result, config = api.invoke(agent), export(api)
    assert "open sesame" in json.dumps(api.log(result))
    config["sharedTools"][0] |= {
        "fixedParams": {"door": "{{secrets.door}}"},
        "auth": {"secrets": {"door": "open sesame"}},
    }
    assert "open sesame" not in json.dumps(apply(api, config))
    wait_for(lambda: "open sesame" not in json.dumps(api.log(result)))


@pytest.mark.parametrize("auth", [{"type": None}, {"secretNames": []}])
def test_a_lost_type_line_doesnt_erase_the_secret(api, endpoint, auth):
    apply(api, config := clinic(endpoint.url))
    config["connections"][0]["auth"] = auth
    refused = api.post("/config/apply", json={"config": config})
    assert "connections.0.auth.type: Write bearer to keep it" in refused.text


def test_a_credential_typed_into_a_request_is_never_exported_or_lost(api, agent, endpoint):
    added = api.add_tool(endpoint.url, agent)
    # Saving would move it to a named secret, but a tool stored earlier may hold one.
    stored = Tool.unscoped.get(id=added["toolId"])
    stored.fields["fixedParams"] = {"password": SECRET, "town": "Leeds"}
    stored.save()
    config = export(api)
    assert SECRET not in json.dumps(config)
    shown = config["sharedTools"][0]["fixedParams"]
    shown["town"] = "York"
    assert changes(api, config) == [("update", "tool", "book")]
    shown["passcode"] = shown.pop("password")
    assert "stands for a secret" in json.dumps(refusal(api, config))
    api.invoke(agent)
    assert endpoint.requests[0].json() == {"password": SECRET, "town": "York"}


def test_a_malformed_credential_is_refused_and_the_stored_one_stays(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, auth=bearer(SECRET))
    config = export(api)
    for auth in (
        "none",
        bearer() | {"secrets": ["pin"]},
        bearer() | {"secrets": {"pin": ""}},
        bearer() | {"secretNames": "pin"},
        bearer("first\r\nX-Second: line"),
        {"type": "basic", "username": "a:b", "password": "c"},
        {"type": "api_key", "token": "t", "headerName": "X-Key", "queryName": "key"},
    ):
        config["sharedTools"][0]["auth"] = auth
        assert "sharedTools.0.auth" in json.dumps(refusal(api, config)), auth
    api.invoke(agent)
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
