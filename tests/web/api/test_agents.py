import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.tenants import data
from tools_app.actions.agents import save_agent

URL = "https://api.example.com"


def test_what_get_returns_can_be_put_back(api):
    tool = api.add_tool(URL, isActive=False)
    local = [{"name": "add", "description": "Adds"}]
    agent = api.add_agent(linkedToolIds=[tool["toolId"]], availableToolDetails=local)
    before = data(api.get(f"/agents/{agent}"))
    assert before["linkedToolIds"] == [tool["toolId"]]
    assert data(api.put(f"/agents/{agent}", json=before)) == {**before, "warnings": []}

    emptied = {"linkedToolIds": [], "availableToolDetails": []}
    assert emptied.items() <= data(api.patch(f"/agents/{agent}", json=emptied)).items()


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"timeZone": "Mars/Olympus"}, 400),
        ({"toolCallbackUrl": "https://10.0.0.1"}, 400),
        ({"model": {"name": "m", "baseUrl": "https://10.0.0.1"}}, 400),
        ({"transfers": [{"name": "A", "number": "1"}, {"name": "a", "number": "2"}]}, 400),
        ({"availableToolDetails": [{"name": "fine"}, {"name": "Not Fine"}]}, 400),
        ({"linkedToolIds": ["stl_0"]}, 404),
    ],
)
def test_a_refused_agent_is_not_half_saved(api, fields, status):
    assert api.post("/agents", json={"name": "Desk", **fields}).status_code == status
    assert data(api.get("/agents")) == data(api.get("/dynamic-tools")) == []


@pytest.mark.parametrize("names", [["new", "new"], ["add", "add"], ["new", "book"]])
def test_a_local_tool_cant_take_the_name_of_another_inline_tool(api, names):
    agent = api.add_agent(availableToolDetails=[{"name": "add"}])
    api.add_tool(URL, agentId=agent)
    details = [{"name": name} for name in names]
    assert api.patch(f"/agents/{agent}", json={"availableToolDetails": details}).status_code == 409
    [kept] = data(api.get(f"/agents/{agent}"))["availableToolDetails"]
    assert kept["name"] == "add"


def test_saving_more_local_tools_takes_no_more_queries(tenant):
    def count_queries(tools):
        details = [{"name": f"tool_{number}"} for number in range(tools)]
        with CaptureQueriesContext(connection) as queries:
            save_agent(tenant.actor, fields={"name": "Desk", "availableToolDetails": details})
        return len(queries)

    assert count_queries(10) <= count_queries(1)


def test_the_customer_must_be_named_when_there_are_several(api, tenant):
    second = tenant.add_customer()
    assert api.post("/agents", json={"name": "A"}).json()["message"] == "customerUID is required"
    assert [row["customerUID"] for row in data(api.get("/customers"))][1:] == [second.id]


def test_deleting_an_agent_ends_its_keys_and_tools_but_keeps_its_logs(api, tenant, agent, endpoint):
    api.add_tool(endpoint.url, agentId=agent)
    own = tenant.key(customer_id=tenant.customer.id, agent_id=agent)
    result = own.invoke(agent)
    data(api.delete(f"/agents/{agent}"))
    assert own.get("/customers").status_code == 401
    assert api.get(f"/agents/{agent}/tools").status_code == 404
    assert data(api.get("/dynamic-tools")) == []
    assert api.log(result)["agentName"] == "Front desk"
