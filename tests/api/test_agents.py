import pytest

from tests.tenants import data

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
