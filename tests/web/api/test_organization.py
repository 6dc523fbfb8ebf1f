from oktivo.accounts.access import Scope
from tests.support.tenants import Api, data
from tests.support.tools import bearer, freeze


def add_key(api, **fields):
    return api.post("/api-keys", json={"name": "CI", "scopes": ["org:manage"], **fields})


def test_a_customer_is_deleted_only_once_it_is_empty(server, tenant, api, endpoint):
    customer = data(api.post("/customers", json={"name": "Hill"}), 201)
    path, owner = f"/customers/{customer['customerUID']}", customer["customerUID"]
    assert data(api.patch(path, json={"name": "Dale"})) == {**customer, "name": "Dale"}
    agent = api.add_agent(customerUID=owner)
    api.add_tool(endpoint.url, agentId=agent)
    own = tenant.key(customer_id=owner)
    assert own.patch(path, json={"name": "Mine"}).status_code == 403
    assert (
        own.delete(path).status_code
        == own.post("/customers", json={"name": "A"}).status_code
        == 403
    )

    assert api.delete(path).json()["message"] == "Dale still has agents, tools: remove them first"
    data(own.delete(f"/agents/{agent}"))
    assert data(api.patch(path, json={"features": []}))["features"] == []
    data(api.delete(path))
    assert [each["name"] for each in data(api.get("/customers"))] == ["Harbour Clinic"]
    assert own.get("/agents").status_code == 401
    assert api.post("/agents", json={"name": "A", "customerUID": owner}).status_code == 404


def test_a_key_makes_none_that_can_do_more(server, tenant, api, agent):
    other = tenant.add_customer()
    limited = tenant.key([Scope.ORG_MANAGE, Scope.INVOKE], customer_id=tenant.customer.id)
    made = data(add_key(limited), 201)
    assert made["customerUID"] == tenant.customer.id
    assert add_key(limited, scopes=["tools:write"]).status_code == 400
    assert add_key(limited, customerUID=other.id).status_code == 404
    assert add_key(api, agentId=agent, customerUID=other.id).status_code == 400
    for_agent = Api(server, data(add_key(limited, agentId=agent))["apiKey"])
    assert add_key(for_agent).status_code == add_key(for_agent, agentId=agent).status_code == 403
    assert add_key(tenant.signed_in(tenant.add_user("editor"))).status_code == 403

    listed = limited.get("/api-keys")
    assert [each["customerUID"] for each in data(listed)] == [tenant.customer.id] * 3
    assert made["apiKey"] not in listed.text
    assert limited.delete(f"/api-keys/{data(add_key(api))['keyId']}").status_code == 404
    data(limited.delete(f"/api-keys/{made['keyId']}"))
    assert Api(server, made["apiKey"]).get("/api-keys").status_code == 401


def test_a_shared_tool_takes_the_inline_ones_place(tenant, api, agent, endpoint):
    inline = api.add_tool(endpoint.url, agentId=agent, auth=bearer("a-token"))["toolId"]
    child = api.add_tool(endpoint.url, agentId=agent, toolName="move", parentToolId=inline)
    assert api.invoke(agent, conversationId="c")["success"]
    shared = data(api.post(f"/dynamic-tools/{inline}/share"), 201)
    assert (shared["isShared"], shared["customerUID"]) == (True, tenant.customer.id)
    assert api.get(f"/dynamic-tools/{inline}").status_code == 404
    assert data(api.get(f"/dynamic-tools/{child['toolId']}"))["parentToolId"] == shared["toolId"]
    assert api.invoke(agent, conversationId="c")["repeated"]
    api.invoke(agent)
    assert [each.headers["Authorization"] for each in endpoint.requests] == ["Bearer a-token"] * 2

    namesake = api.add_tool(endpoint.url, agentId=agent)["toolId"]
    assert api.post(f"/dynamic-tools/{namesake}/share").status_code == 409
    freeze(api, agent)
    assert (
        "until a new version"
        in data(api.post(f"/dynamic-tools/{child['toolId']}/share"))["warnings"][0]
    )
    assert api.invoke(agent, toolName="move")["success"]
