import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from oktivo.core.errors import Invalid
from tests.support.tools import linked, route
from tools_app.actions.agents import save_agent
from tools_app.actions.links import set_assignments
from tools_app.actions.tools import create_tool


def count_queries(write):
    with CaptureQueriesContext(connection) as queries:
        write()
    return len(queries)


def test_a_link_costs_one_query_from_either_end(tenant):
    actor, mock = tenant.actor, {"toolDescription": "A mock", "mock": True}
    agents = [save_agent(actor, fields={"name": "Desk"})[0].id for _ in range(12)]
    tools = [create_tool(actor, fields={"toolName": f"t{n}", **mock}).id for n in range(12)]

    def assign(tool, count):
        return count_queries(lambda: set_assignments(actor, tool_id=tool, agent_ids=agents[:count]))

    def add_agent(count):
        fields = {"name": "Desk", "linkedToolIds": tools[:count]}
        return count_queries(lambda: save_agent(actor, fields=fields))

    assert assign(tools[0], 12) - assign(tools[1], 2) <= 10
    assert add_agent(12) - add_agent(2) <= 10


def test_one_bad_id_leaves_the_links_as_they_were(api, agent):
    tool, other = api.add_tool("", agent, mock=True), api.add_agent()
    refused = api.put(f"{route(tool)}/assignments", json={"agentIds": [other, "agt_none"]})
    assert refused.json()["message"] == "Agent not found"
    refused = api.patch(f"/agents/{agent}", json={"linkedToolIds": ["stl_none"]})
    assert refused.json()["message"] == "Shared tool not found or has been deleted"
    assert (linked(api, agent), linked(api, other)) == ([tool["toolId"]], [])


def test_local_tools_are_replaced_as_a_set_and_held_to_the_limit(tenant, api, agent, monkeypatch):
    def put(*names):
        details = [{"name": name} for name in names]
        return api.patch(f"/agents/{agent}", json={"availableToolDetails": details})

    put("one", "two")
    details = put("two", "three").json()["data"]["availableToolDetails"]
    assert [each["name"] for each in details] == ["two", "three"]
    api.add_tool("", agent, mock=True)
    monkeypatch.setattr("tools_app.actions.links.MAX_TOOLS_PER_AGENT", 3)
    fields = {"availableToolDetails": [{"name": name} for name in "abc"]}
    with pytest.raises(Invalid, match="the most that an agent can"):
        save_agent(tenant.actor, fields=fields, agent_id=agent)
    assert api.get(f"/agents/{agent}").json()["data"]["availableToolDetails"] == details
