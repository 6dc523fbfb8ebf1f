import re

from tests.support.browser import Site
from tests.support.mcp_server import Scripted, add_server
from tests.support.tenants import data


def listed(site, **query):
    page = site.get("/tools", params=query).text
    return re.findall(r'<a class="title" href="/tools/[^"]+">(\w+)</a>', page)


def test_tools_are_filtered_by_agent_customer_and_state(tenant, site, api, agent, endpoint):
    hill = tenant.add_customer("Hill Clinic")
    other = api.add_agent(name="Hill desk", customerUID=hill.id)
    api.add_tool(endpoint.url, agent, other, toolName="both")
    api.add_tool(endpoint.url, other, toolName="hills", isActive=False)
    api.add_tool(endpoint.url, toolName="spare", customerUID=hill.id)
    inline = {"toolName": "own", "toolDescription": "Its own", "kind": "local", "agentId": agent}
    data(api.post("/dynamic-tools", json=inline))

    assert listed(site, agentId=agent) == ["both", "own"]
    assert listed(site, customerUID=hill.id) == ["both", "hills", "spare"]
    assert listed(site, customerUID=hill.id, state="on") == ["both", "spare"]
    assert listed(site, state="off") == ["hills"]
    assert listed(site, state="unused") == ["spare"]
    assert listed(site, state="untested") == ["both", "hills", "spare"]
    assert listed(site, state="failing") == []
    endpoint.reply({}, status=500)
    for number in range(5):
        api.invoke(agent, toolName="both", conversationId=f"call-{number}")
    assert listed(site, state="failing") == ["both"]

    member = Site(tenant.server, tenant.add_user("viewer"))
    assert listed(member, agentId=other) == listed(member, customerUID=hill.id) == []
    assert "Hill" not in member.get("/tools").text


def test_servers_are_listed_for_those_who_may_see_them(tenant, site, api):
    with Scripted() as remote:
        add_server(api, remote.url, name="Diary server")
    assert "Diary server" in site.get("/tools").text
    assert "Diary server" not in Site(tenant.server, tenant.add_user("editor")).get("/tools").text


def test_an_inline_tool_is_shared_from_the_agents_tools_step(site, api, agent, endpoint):
    inline = {"toolName": "own", "toolDescription": "Its own", "baseUrl": endpoint.url}
    data(api.post("/dynamic-tools", json={**inline, "agentId": agent}))
    [address] = re.findall(r'hx-post="([^"]+/share)"', site.get(f"/agents/{agent}/tools").text)
    assert site.post(address).status_code == 302
    assert [tool["toolName"] for tool in data(api.get(f"/agents/{agent}/linked-tools"))] == ["own"]
    assert api.invoke(agent, {}, "own")["success"]


def test_a_webhooks_step_says_what_to_answer_and_where_the_secret_is(site):
    for family, says_so in (("webhook", True), ("client", False)):
        basics = site.get(f"/tools/new/{family}").headers["location"]
        step = site.get(basics.replace("basics", "endpoint")).text
        assert ("What your server must answer" in step) == says_so
        assert ('href="/settings/signing"' in step) == says_so


def test_a_mock_needs_no_test_so_it_is_not_untested(site, api, endpoint):
    api.add_tool(endpoint.url, toolName="pretend", mock=True)
    api.add_tool(endpoint.url, toolName="real", fixedParams={"mock": True})
    assert listed(site, state="untested") == ["real"]


def test_the_audit_trail_names_an_mcp_servers_address(site, api):
    with Scripted() as remote:
        add_server(api, f"{remote.url}/own-path")
    trail = site.get("/logs/audit").text
    assert trail.count(f"Address: {remote.url}") == 2, "the server's row, and its tool's"
    assert "own-path" not in trail
