"""A run covers every organization, so each test looks only at what it did to its own."""

import pytest
from django.db import connection, transaction

from oktivo.connections.models import Connection
from oktivo.core.errors import Conflict
from tests.support.tenants import INTERNAL, Tenant, data
from tests.support.tools import (
    NEW_TOKEN,
    START,
    STATUS,
    TOKEN,
    bearer,
    edit,
    linked,
    migrate,
    route,
    sent_token,
)
from tools_app.actions.inline_migration import migration_status, start_migration
from tools_app.models import Tool


def reasons(tenant, groups):
    own = [group for group in groups if group["orgUID"] == tenant.organization.id]
    return {group["toolName"]: group["reason"] for group in own}


def shared_tools(api):
    return {tool["toolName"]: tool for tool in data(api.get("/shared-tools"))}


def test_equal_inline_tools_become_one_shared_tool_once(tenant, api, agent, endpoint):
    second, outsider = api.add_agent(), Tenant(tenant.server).api
    first = api.add_tool(endpoint.url, agentId=agent, path="/a", auth=bearer())
    api.add_tool(f"{endpoint.url}/", agentId=second, path="/a", auth=bearer())
    api.add_tool(endpoint.url, agentId=agent, toolName="off", isActive=False)
    outsider.add_tool(endpoint.url, agentId=outsider.add_agent())

    predicted = migrate(api, dryRun=True)
    assert predicted["dryRun"]
    assert predicted["created"] >= 2
    assert shared_tools(api) == {}
    assert migrate(api)["linked"] >= 3
    [tool] = shared_tools(api).values()
    assert tool["customerUID"] == tenant.customer.id
    assert linked(api, agent) == linked(api, second) == [tool["toolId"]]
    assert list(shared_tools(outsider)) == ["book"]
    assert (
        data(api.get(f"{route(tool)}/revisions"))[0]["actor"] == "Migration run by the internal API"
    )

    assert list(reasons(tenant, migrate(api)["skippedGroups"])) == ["book"]
    assert shared_tools(api) == {"book": tool}

    edit(api, first, auth=bearer(NEW_TOKEN))
    assert sent_token(api, agent, endpoint) == NEW_TOKEN
    api.delete(route(first))
    assert sent_token(api, agent, endpoint) == TOKEN
    copied = Tool.unscoped.get(id=tool["toolId"]).connection
    assert (copied.origins, TOKEN in copied.sealed_auth) == ([endpoint.url], False)


def test_a_group_is_skipped_with_its_reason_and_a_dry_run_says_the_same(
    tenant, api, agent, endpoint, elsewhere
):
    other = api.add_agent(customerUID=tenant.add_customer().id)
    api.add_tool(endpoint.url, toolName="taken")
    for name, differently in {
        "taken": {},
        "everyones": {},
        "paths": {"path": "/b"},
        "tokens": {"auth": bearer(NEW_TOKEN)},
        "origins": {"baseUrl": elsewhere.url},
    }.items():
        fields = {"toolName": name, "auth": bearer()}
        api.add_tool(endpoint.url, agentId=agent, **fields)
        api.add_tool(endpoint.url, agentId=other, **{**fields, **differently})

    for is_dry in (True, False):
        assert reasons(tenant, migrate(api, dryRun=is_dry)["skippedGroups"]) == {
            "taken": "A tool with this name already exists",
            "paths": "Their definitions differ in path",
            "tokens": "Their credentials differ",
            "origins": "A tool with this name already exists",
        }
    owners = {name: tool["customerUID"] for name, tool in shared_tools(api).items()}
    assert owners == {"taken": None, "everyones": None, "origins": tenant.customer.id}


def test_a_damaged_tool_is_reported_and_the_rest_are_migrated(tenant, api, agent, endpoint):
    ids = {
        name: api.add_tool(endpoint.url, agentId=agent, toolName=name, auth=bearer())["toolId"]
        for name in ("before", "fields", "secret", "after")
    }
    with connection.cursor() as cursor:
        cursor.execute("UPDATE tools_app_tool SET fields = '{' WHERE id = %s", [ids["fields"]])
    unopenable = Connection.unscoped.filter(tools=ids["secret"])
    unopenable.update(sealed_auth="damaged")
    try:
        assert reasons(tenant, migrate(api)["errors"]).keys() == {"fields", "secret"}
    finally:
        Tool.unscoped.filter(id=ids["fields"]).update(fields={}, is_active=False)
        unopenable.update(sealed_auth=Tool.unscoped.get(id=ids["after"]).connection.sealed_auth)
    assert shared_tools(api).keys() == {"before", "after"}


def test_one_migration_runs_at_a_time_and_only_for_the_operator(api):
    assert api.post(START).status_code == api.get(STATUS).status_code == 401
    assert api.post(START, json={"dry": True}, headers=INTERNAL).status_code == 400
    # No worker can see the first until this commits.
    with transaction.atomic():
        start_migration(dry_run=True)
        assert migration_status().state == "running"
        with pytest.raises(Conflict, match="already running"):
            start_migration()
        transaction.set_rollback(True)
