"""Which customers have an organization-wide tool, and what they learn of each other through it."""

import pytest

from tests.support.browser import Site
from tests.support.mcp_server import Scripted, offer
from tests.support.tenants import data
from tests.support.wizard import Wizard

TOKEN = {"type": "bearer", "token": "token-of-the-first-customer"}


class Neighbour:
    """A second customer, with an editor and two agents."""

    def __init__(self, tenant):
        self.id = (customer := tenant.add_customer("Hill Clinic")).id
        self.user = tenant.add_user("editor", customer)
        self.api, self.site = tenant.signed_in(self.user), Site(tenant.server, self.user)
        self.agent, self.second = self.api.add_agent(), self.api.add_agent(name="Night desk")

    def has(self, tool):
        return self.api.get(route_of(tool)).status_code == 200

    def runs(self, agent, **fields):
        return self.api.invoke(agent, **fields)["success"]

    def publish_and_pin(self, api=None):
        data((api or self.api).post(f"/agents/{self.agent}/versions", json={}))
        data(self.api.patch(f"/agents/{self.agent}", json={"liveVersion": 1}))


@pytest.fixture
def hill(tenant, agent):
    return Neighbour(tenant)


@pytest.fixture
def tool(api, agent, endpoint):
    return api.add_tool(endpoint.url, agent, auth=TOKEN)


def route_of(tool):
    return f"/shared-tools/{tool['toolId']}"


def link(api, agent, tool):
    return api.post(f"/agents/{agent}/linked-tools", json={"toolId": tool["toolId"]})


def unlink(api, agent, tool):
    data(api.delete(f"/agents/{agent}/linked-tools/{tool['toolId']}"))


def test_a_tool_is_absent_for_a_customer_that_was_not_given_it(tenant, hill, tool, endpoint):
    route, key = route_of(tool), tool["toolId"]
    assert tool["openToAll"] is False
    for api in (hill.api, tenant.key(customer_id=hill.id)):
        assert data(api.get("/shared-tools")) == []
        answers = [
            *(api.get(route + part) for part in ("", "/revisions", "/assignments")),
            *(api.post(route + part, json={}) for part in ("/test", "/restore", "/check")),
            api.put(f"{route}/assignments", json={"agentIds": [hill.agent]}),
            link(api, hill.agent, tool),
            api.patch(f"/agents/{hill.agent}", json={"linkedToolIds": [key]}),
            api.post("/agents", json={"name": "New", "linkedToolIds": [key]}),
            api.post("/dynamic-tools/verify", json={"toolId": key}),
        ]
        assert {answer.status_code for answer in answers} == {404}
    for path in (f"/tools/{key}", f"/tools/{key}/test", f"/tools/edit/client?id={key}"):
        assert hill.site.get(path).status_code == 404
    assert hill.site.post(f"/tools/{key}/duplicate").status_code == 404
    for path in ("/tools", f"/agents/{hill.agent}/tools/library"):
        assert key not in hill.site.get(path).text
    assert not endpoint.requests


def test_an_admins_link_gives_a_customer_the_tool_until_an_admin_unlinks_it(api, hill, tool):
    data(link(api, hill.agent, tool))
    data(link(hill.api, hill.second, tool))
    hill.publish_and_pin()
    assert hill.runs(hill.agent)
    assert hill.runs(hill.second)

    unlink(api, hill.agent, tool)
    assert not hill.has(tool)
    assert not hill.runs(hill.agent)
    assert not hill.runs(hill.second)
    data(link(api, hill.second, tool))
    assert hill.runs(hill.agent)


def test_a_version_that_an_admin_published_outlasts_the_link(api, hill, tool):
    data(link(api, hill.agent, tool))
    hill.publish_and_pin(api)
    unlink(api, hill.agent, tool)
    assert hill.runs(hill.agent)
    assert not hill.has(tool)


@pytest.mark.parametrize("how", ["assign", "unlink", "delete the agent"])
def test_a_member_can_move_a_given_tool_to_another_agent(api, hill, tool, how):
    data(link(api, hill.agent, tool))
    if how == "assign":
        data(hill.api.put(f"{route_of(tool)}/assignments", json={"agentIds": [hill.second]}))
    else:
        data(link(hill.api, hill.second, tool))
        linked = f"/linked-tools/{tool['toolId']}" if how == "unlink" else ""
        data(hill.api.delete(f"/agents/{hill.agent}{linked}"))
    assert hill.has(tool)
    assert hill.runs(hill.second)


@pytest.mark.parametrize("is_restored_meanwhile", [False, True])
def test_closing_a_tool_takes_it_from_those_who_helped_themselves(
    api, agent, hill, tool, is_restored_meanwhile
):
    route = route_of(tool)
    assert data(api.patch(route, json={"openToAll": True}))["openToAll"]
    data(link(hill.api, hill.agent, tool))
    hill.publish_and_pin()
    if is_restored_meanwhile:
        data(api.delete(route))
        data(api.post(f"{route}/restore", json={}))
    assert hill.runs(hill.agent)

    data(api.patch(route, json={"openToAll": False}))
    assert not hill.has(tool)
    assert not hill.runs(hill.agent)
    assert data(api.get(f"{route}/assignments"))["agentIds"] == [agent]


def test_opening_a_tool_is_a_revision_that_can_be_undone(api, hill, tool):
    route = route_of(tool)
    data(api.patch(route, json={"openToAll": True}))
    [change] = data(api.get(f"{route}/revisions"))[0]["changes"]
    assert change == {"field": "openToAll", "before": False, "after": True}
    assert data(api.put(route, json=data(api.get(route))))["revision"] == 2
    assert data(api.post(f"{route}/restore", json={}))["openToAll"] is False
    assert not hill.has(tool)


def test_only_an_organization_wide_tool_can_be_open(api, hill, endpoint):
    own = route_of(hill.api.add_tool(endpoint.url))
    assert hill.api.patch(own, json={"openToAll": True}).status_code == 403
    assert api.patch(own, json={"openToAll": True}).status_code == 400
    assert data(api.patch(own, json={"customerUID": None, "openToAll": True}))["openToAll"]
    assert not data(api.patch(own, json={"customerUID": hill.id}))["openToAll"]


def test_history_leaves_out_the_time_that_a_tool_was_another_customers(api, tenant, hill, endpoint):
    tool = api.add_tool(endpoint.url, path="/zebra", customerUID=tenant.customer.id)
    data(api.patch(route_of(tool), json={"path": "/all", "customerUID": None, "openToAll": True}))
    revisions = hill.api.get(f"{route_of(tool)}/revisions")
    assert [each["revision"] for each in data(revisions)] == [2]
    page = hill.site.get(f"/tools/{tool['toolId']}/history")
    assert page.status_code == 200
    assert "zebra" not in revisions.text + page.text


def test_a_member_sees_only_their_own_calls_fail(api, agent, hill, tool, endpoint):
    def warnings():
        pages = [hill.site.get(path).text for path in ("/", f"/tools/{tool['toolId']}")]
        return [">Failing<" in pages[0], "Failing since" in pages[1]]

    data(link(api, hill.agent, tool))
    data(api.patch(route_of(tool), json={"effect": "read"}))
    endpoint.reply(status=502)
    api.invoke(agent)
    assert warnings() == [False, False]
    endpoint.reply(status=500)
    hill.runs(hill.agent)
    assert warnings() == [True, True]
    assert "502)" not in hill.site.get(f"/tools/{tool['toolId']}").text


def test_an_mcp_server_shows_only_the_tools_that_a_customer_was_given(api, hill):
    with Scripted() as remote:
        remote.tools = [offer("lend_book"), offer("zebra")]
        fields = {"url": remote.url, "tools": ["lend_book", "zebra"]}
        server = data(api.post("/mcp-servers", json=fields))
    route = f"/mcp-servers/{server['serverId']}"
    assert data(hill.api.get("/mcp-servers")) == []
    assert hill.api.get(route).status_code == 404

    data(link(api, hill.agent, {"toolId": server["offers"][0]["toolIds"][0]}))
    for seen in (hill.api.get(route), hill.site.get(f"/tools/edit/mcp?id={server['serverId']}")):
        assert "lend_book" in seen.text
        assert "zebra" not in seen.text


def test_a_test_for_several_customers_agents_asks_which(api, site, hill, tool, endpoint):
    data(link(api, hill.agent, tool))
    data(api.patch(route_of(tool), json={"effect": "read"}))
    page = site.post(f"/tools/{tool['toolId']}/test")
    assert "Choose the agent to test as" in page.text
    assert "Front desk · Hill Clinic" in page.text
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/settings/keys/new", {"name": "Key", "scopes": "invoke"}),
        ("/settings/users/new", {"email": "new@example.com", "role": "editor"}),
        ("/integrations/new", {"name": "CRM", "origins": "https://crm.example.com"}),
        ("/agents/new", {"name": "Desk"}),
    ],
)
def test_no_form_chooses_among_several_customers(site, hill, path, fields):
    assert '<option value="" selected>Choose' in site.get(path).text
    refused = site.post(path, data=fields)
    assert refused.status_code == 200
    assert "errorlist" in refused.text
    assert "data-shown-once" not in refused.text


def test_the_playground_opens_no_customers_agent_by_itself(site, agent, hill):
    assert "Which agent do you want to try?" in site.get("/playground").text
    assert "Calls here are real" in site.get(f"/playground?agent={agent}").text
    assert "Calls here are real" in hill.site.get("/playground").text


def test_the_wizard_opens_a_tool_and_closes_it_when_it_gets_an_owner(
    api, tenant, agent, site, hill, tool
):
    for owner, is_open in (("", True), (tenant.customer.id, False)):
        wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
        wizard.post("agents", {"customerUID": owner, "openToAll": "on", "agents": agent})
        assert wizard.post("verify", do="save").headers["location"] == "/tools"
        assert data(api.get(route_of(tool)))["openToAll"] == hill.has(tool) == is_open
