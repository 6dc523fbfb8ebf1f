from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.browser import Site
from tests.support.mcp_server import TEXT, add_server, offer
from tests.support.tenants import data
from tools_app.mcp_servers.daily_check import check_servers
from tools_app.models import Baseline, McpServer


def check(server):
    row = McpServer.unscoped.filter(id=server["serverId"])
    row.update(synced_at=timezone.now() - timedelta(days=1))
    check_servers()
    # Later checks must not ask this test's server, which will be gone.
    row.update(synced_at=timezone.now())


def accept(api, server):
    route = f"/mcp-servers/{server['serverId']}/sync"
    data(api.post(route, json={"accept": data(api.post(route, json={}))["syncId"]}))


@pytest.mark.parametrize("has_baseline", [True, False])
def test_a_tool_that_returns_comes_back_as_it_was_set(api, agent, remote, has_baseline):
    server = add_server(api, remote.url, agent)
    [tool_id] = server["offers"][0]["toolIds"]
    data(api.patch(f"/shared-tools/{tool_id}", json={"toolDescription": "Ours"}))
    remote.tools = []
    accept(api, server)
    assert api.invoke(agent)["error"] == "tool_not_found"
    if not has_baseline:
        Baseline.unscoped.filter(tool=tool_id).delete()

    remote.tools = [offer("book", "Theirs", slot=TEXT, note=TEXT)]
    accept(api, server)
    tool = data(api.get(f"/shared-tools/{tool_id}"))
    assert (tool["isActive"], tool["toolDescription"]) == (True, "Ours")
    assert list(tool["parameterSchema"]["properties"]) == ["slot", "note"]
    assert api.invoke(agent)["success"]


def test_the_overview_shows_a_change_to_those_who_can_accept_it(tenant, site, api, agent, remote):
    registered = add_server(api, remote.url, agent)
    editor = Site(tenant.server, tenant.add_user("editor"))
    check(registered)
    assert "has changed its tools" not in site.get("/").text

    remote.tools = [offer("book", "Second", slot=TEXT)]
    check(registered)
    assert "has changed its tools" in site.get("/").text
    assert "has changed its tools" not in editor.get("/").text
    assert data(api.get("/shared-tools"))[0]["toolDescription"] != "Second"
    accept(api, registered)
    assert "has changed its tools" not in site.get("/").text


def test_a_check_that_fails_is_shown_until_one_succeeds(site, api, remote):
    registered = add_server(api, remote.url)
    listed, remote.tools = remote.tools, [offer(f"tool{n}") for n in range(1001)]
    check(registered)
    assert "Check failed" in site.get("/").text
    assert "past the limit" in site.get(f"/tools/edit/mcp?id={registered['serverId']}").text
    remote.tools = listed
    check(registered)
    assert "Check failed" not in site.get("/").text
