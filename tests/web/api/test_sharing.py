"""What a member may do with what belongs to the whole organization."""

import pytest

from tests.support.tenants import data


@pytest.fixture
def editor(tenant):
    return tenant.signed_in(tenant.add_user("editor"))


@pytest.fixture
def connection(api, endpoint):
    fields = {"name": "CRM", "origins": [endpoint.url], "auth": {"type": "bearer", "token": "t"}}
    return {"connectionId": data(api.post("/connections", json=fields))["connectionId"]}


def test_a_member_links_and_tests_a_shared_tool_but_cannot_change_it(api, editor, agent, endpoint):
    tool = api.add_tool(endpoint.url, openToAll=True)
    route = f"/shared-tools/{tool['toolId']}"
    data(editor.post(f"/agents/{agent}/linked-tools", json={"toolId": tool["toolId"]}))
    assert editor.post(f"{route}/test", json={}).json()["success"]
    assert editor.patch(route, json={"path": "/mine"}).status_code == 403
    assert editor.delete(route).status_code == 403
    changed = {"toolId": tool["toolId"], "path": "/mine"}
    assert editor.post("/dynamic-tools/verify", json=changed).status_code == 403


def test_a_member_cannot_aim_the_organizations_connection(
    api, tenant, editor, connection, endpoint
):
    fields = {"toolName": "mine", "toolDescription": "x", "baseUrl": endpoint.url, **connection}
    assert editor.post("/shared-tools", json=fields).status_code == 403
    assert editor.patch(f"/connections/{connection['connectionId']}", json={}).status_code == 403

    lent = api.add_tool(endpoint.url, customerUID=tenant.customer.id, **connection)
    route = f"/shared-tools/{lent['toolId']}"
    assert editor.patch(route, json={"toolDescription": "Reworded"}).status_code == 200
    assert editor.patch(route, json={"path": "/everything"}).status_code == 403


def test_what_a_member_makes_stays_theirs_until_an_admin_shares_it(api, tenant, editor, endpoint):
    neighbour = tenant.key(customer_id=tenant.add_customer().id)
    route = f"/shared-tools/{editor.add_tool(endpoint.url)['toolId']}"
    assert neighbour.get(route).status_code == 404
    assert editor.patch(route, json={"customerUID": None}).status_code == 403
    data(api.patch(route, json={"customerUID": None, "openToAll": True}))
    assert neighbour.get(route).status_code == 200


def test_replacing_assignments_leaves_unseen_agents_alone(api, agent, tenant, editor, endpoint):
    theirs = api.add_agent(customerUID=tenant.add_customer().id)
    route = f"/shared-tools/{api.add_tool(endpoint.url, agent, theirs)['toolId']}"
    assert data(editor.get(f"{route}/assignments"))["agentIds"] == [agent]
    data(editor.put(f"{route}/assignments", json={"agentIds": []}))
    assert data(api.get(f"{route}/assignments"))["agentIds"] == [theirs]
    assert api.patch(route, json={"customerUID": tenant.customer.id}).status_code == 409


def test_a_key_for_one_agent_sees_nothing_else(api, tenant, agent, endpoint):
    other = api.add_agent()
    mine = api.add_tool(endpoint.url, agent, customerUID=tenant.customer.id)
    api.add_tool(endpoint.url, other, toolName="theirs")
    api.invoke(other, toolName="theirs")
    key = tenant.key(customer_id=tenant.customer.id, agent_id=agent)

    assert key.invoke(agent)["success"]
    assert key.get(f"/agents/{other}/tools").status_code == 404
    for route in ("/agents", "/shared-tools", "/dynamic-tool-logs"):
        assert len(data(key.get(route))) == 1
    assert key.patch(f"/shared-tools/{mine['toolId']}", json={}).status_code == 403
    assert key.post("/agents", json={"name": "More"}).status_code == 403


def test_deleting_a_parent_spares_a_child_that_the_member_cannot_change(api, editor, endpoint):
    parent = editor.add_tool(endpoint.url)["toolId"]
    child = api.add_tool(endpoint.url, toolName="child", parentToolId=parent)["toolId"]
    data(editor.delete(f"/shared-tools/{parent}"))
    assert api.get(f"/shared-tools/{child}").status_code == 200
