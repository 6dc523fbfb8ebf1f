import pytest

from agents_app.selectors import get_agent
from oktivo.accounts.actions import update_customer
from oktivo.accounts.selectors import list_audit_entries
from tests.support.tenants import INTERNAL, Tenant, data
from tests.support.tools import (
    NEW_TOKEN,
    TOKEN,
    add_connection,
    bearer,
    change,
    edit,
    freeze,
    publish,
    route,
    sent_token,
)
from tools_app.selectors import get_tool
from tools_app.versions import compare_with_live, get_version, list_pinned_agents

SALES = [{"name": "Sales", "number": "+14155550123"}]


def resolved(api, agent):
    return data(api.get(f"/internal/agent-tools/{agent}", headers=INTERNAL))


def test_an_agent_runs_live_until_pinned_and_a_call_may_name_a_version(
    tenant, api, agent, endpoint
):
    tool = api.add_tool(endpoint.url, agent, path="/one")
    assert publish(api, agent)["version"] == 1
    edit(api, tool, path="/two")
    assert publish(api, agent)["version"] == 2
    edit(api, tool, path="/live")

    api.invoke(agent)
    assert change(api, agent, liveVersion=1)["liveVersion"] == 1
    assert change(api, agent, name="Renamed")["liveVersion"] == 1
    api.invoke(agent)
    api.invoke(agent, version=2)
    versions = data(api.get(f"/agents/{agent}/versions"))
    assert [(each["version"], each["isLive"]) for each in versions] == [(2, False), (1, True)]
    change(api, agent, liveVersion=None)
    api.invoke(agent)
    assert [request.target for request in endpoint.requests] == ["/live", "/one", "/two", "/live"]

    events = {entry.action for entry in list_audit_entries(tenant.actor)}
    assert {"agent.published", "agent.pinned", "agent.unpinned"} <= events


def test_only_a_version_that_exists_is_used_and_only_by_its_owner(tenant, api, agent):
    assert api.patch(f"/agents/{agent}", json={"liveVersion": 1}).status_code == 400
    call = {"toolName": "book", "version": 1}
    assert api.post(f"/agents/{agent}/invoke", json=call).status_code == 404
    assert Tenant(tenant.server).api.post(f"/agents/{agent}/versions").status_code == 404
    assert tenant.key(["agents:read"]).post(f"/agents/{agent}/versions").status_code == 403


def test_publishing_warns_of_mock_and_untested_tools_only(api, agent, endpoint):
    tested = api.add_tool(endpoint.url, agent, toolName="tested")
    api.post(f"{route(tested)}/test", json={})
    api.add_tool("", agent, toolName="here", kind="local")
    api.add_tool("", agent, toolName="pretend", mock=True)
    api.add_tool(endpoint.url, agent, toolName="fresh")
    mock, untested = publish(api, agent)["warnings"]
    assert mock.startswith("pretend is a mock")
    assert untested.startswith("fresh is untested")


def test_a_version_survives_an_unlink_and_a_delete_but_not_the_switch(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    freeze(api, agent)
    change(api, agent, linkedToolIds=[])
    assert api.invoke(agent)["success"]
    edit(api, tool, isActive=False)
    assert api.invoke(agent)["error"] == "tool_not_found"

    api.delete(route(tool))
    assert edit(api, tool, isActive=True)["deletedAt"]
    assert sent_token(api, agent, endpoint) == TOKEN
    edit(api, tool, isActive=False)
    assert api.invoke(agent)["error"] == "tool_not_found"
    assert api.patch(route(tool), json={"isActive": True, "path": "/b"}).status_code == 404
    assert api.get(route(tool)).status_code == 404


def test_withdrawing_a_feature_stops_its_tools_in_a_version(tenant, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    change(api, agent, transfers=SALES)
    freeze(api, agent)
    for feature, left in (("ivr_call_transfer", "transfer_call"), ("dynamic_tools", "book")):
        update_customer(tenant.system, customer_id=tenant.customer.id, name="C", features=[feature])
        assert [tool["toolName"] for tool in data(api.get(f"/agents/{agent}/tools"))] == [left]
        assert [tool["toolName"] for tool in resolved(api, agent)] == [left]


def test_a_tool_limited_to_another_customer_leaves_the_version(tenant, api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent)
    freeze(api, agent)
    change(api, agent, linkedToolIds=[])
    edit(api, tool, customerUID=tenant.add_customer().id)
    assert api.invoke(agent)["error"] == "tool_not_found"


def test_a_version_sends_the_live_credential_of_its_own_origin(api, agent, endpoint, elsewhere):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    freeze(api, agent)
    assert sent_token(api, agent, endpoint) == TOKEN
    edit(api, tool, auth=bearer(NEW_TOKEN))
    assert sent_token(api, agent, endpoint) == NEW_TOKEN
    edit(api, tool, auth=None)
    assert sent_token(api, agent, endpoint) == ""
    connection = add_connection(api, endpoint.url, token="tok-shared")
    edit(api, tool, connectionId=connection)
    assert sent_token(api, agent, endpoint) == "tok-shared"

    edit(api, tool, baseUrl=elsewhere.url, auth=bearer("tok-elsewhere"))
    assert sent_token(api, agent, endpoint) == "tok-shared"
    data(api.patch(f"/connections/{connection}", json={"auth": bearer("tok-rotated")}))
    assert sent_token(api, agent, endpoint) == "tok-rotated"
    assert [(each["baseUrl"], each["auth"]) for each in resolved(api, agent)] == [
        (endpoint.url, bearer("tok-rotated"))
    ]
    assert not elsewhere.requests


def test_an_admins_connection_does_not_follow_a_request_that_only_a_member_saved(
    tenant, api, agent, endpoint
):
    editor = tenant.signed_in(tenant.add_user("editor"))
    tool = editor.add_tool(endpoint.url, agentId=agent, path="/own", auth=bearer(NEW_TOKEN))
    freeze(editor, agent)
    edit(api, tool, connectionId=add_connection(api, endpoint.url))
    assert sent_token(api, agent, endpoint) == TOKEN
    edit(api, tool, path="/approved")
    assert sent_token(api, agent, endpoint) == NEW_TOKEN


@pytest.mark.parametrize("loss", ["deleted", "limited", "moved"])
def test_a_version_keeps_its_connection_while_pinned_and_without_one_sends_nothing(
    tenant, api, agent, endpoint, elsewhere, loss
):
    connection = add_connection(api, endpoint.url, elsewhere.url)
    tool = api.add_tool(endpoint.url, agent, connectionId=connection)
    freeze(api, agent)
    api.delete(route(tool))
    assert sent_token(api, agent, endpoint) == TOKEN

    changes = {
        "limited": {"customerUID": tenant.add_customer().id},
        "moved": {"origins": [elsewhere.url]},
    }.get(loss)
    request = ("PATCH" if changes else "DELETE", f"/connections/{connection}")
    refused = api.request(*request, json=changes)
    assert refused.status_code == 409
    assert "book in the pinned version of Front desk" in refused.json()["message"]
    assert sent_token(api, agent, endpoint) == TOKEN

    change(api, agent, liveVersion=None)
    data(api.request(*request, json=changes))
    change(api, agent, liveVersion=1)
    edit(api, tool, isActive=False)
    edit(api, tool, isActive=True)
    assert api.invoke(agent)["error"] == "integration_unavailable"
    assert (len(endpoint.requests), resolved(api, agent)) == (2, [])


def test_a_version_freezes_variables_and_transfers_but_no_credential(tenant, api, agent, endpoint):
    headers = [{"key": "Authorization", "value": "Bearer {{pass}}"}]
    api.add_tool(endpoint.url, agent, path="/{{clinic}}", headers=headers)
    change(api, agent, variables={"clinic": "north", "pass": TOKEN}, transfers=SALES)
    freeze(api, agent)
    change(api, agent, variables={"clinic": "south", "pass": NEW_TOKEN}, transfers=[])

    assert sent_token(api, agent, endpoint) == NEW_TOKEN
    assert endpoint.requests[0].target == "/north"
    assert TOKEN not in str(get_version(get_agent(tenant.actor, agent), 1).fields)
    transfer = api.invoke(agent, {"target": "Sales"}, "transfer_call")
    assert transfer["result"]["number"] == resolved(api, agent)[1]["transfers"][0]["number"]
    change(api, agent, allowToolUse=False)
    assert resolved(api, agent) == []


@pytest.mark.parametrize(
    "place", [{"path": "/?api_key={{pass}}"}, {"query": [{"key": "api_key", "value": "{{pass}}"}]}]
)
def test_a_variable_sent_as_a_key_in_the_query_stays_live(tenant, api, agent, endpoint, place):
    api.add_tool(endpoint.url, agent, **place)
    change(api, agent, variables={"pass": TOKEN})
    freeze(api, agent)
    change(api, agent, variables={"pass": NEW_TOKEN})

    api.invoke(agent)
    assert f"api_key={NEW_TOKEN}" in endpoint.requests[0].target
    assert TOKEN not in str(get_version(get_agent(tenant.actor, agent), 1).fields)


def test_what_differs_from_a_version_and_whom_an_edit_misses(tenant, api, agent, endpoint):
    unpinned = api.add_agent()
    tool = api.add_tool(endpoint.url, agent, unpinned)
    dropped = api.add_tool(endpoint.url, agent, toolName="dropped")
    api.add_tool(endpoint.url, agent, toolName="same")
    freeze(api, agent)
    publish(api, unpinned)
    edit(api, tool, path="/b")
    api.delete(route(dropped))
    added = api.add_tool(endpoint.url, agent, toolName="added")
    change(api, agent, instructions="Be brief")
    publish(api, agent)

    found = compare_with_live(get_version(get_agent(tenant.actor, agent), 1))
    assert [each.field for each in found.agent] == ["instructions"]
    assert [(each.tool_name, each.status, len(each.changes)) for each in found.tools] == [
        ("book", "changed", 1),
        ("added", "added", 0),
        ("dropped", "removed", 0),
    ]
    for each, expected in ((tool, [agent]), (added, [])):
        pinned = list_pinned_agents(tenant.actor, get_tool(tenant.actor, each["toolId"]))
        assert [each.id for each in pinned] == expected
