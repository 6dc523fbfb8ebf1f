from tests.support.tenants import Tenant, data
from tests.support.tools import (
    NEW_TOKEN,
    TOKEN,
    add_connection,
    bearer,
    edit,
    linked,
    restore,
    route,
    sent_token,
)


def test_history_is_paged_and_says_who_changed_what_but_no_secret(tenant, api, endpoint):
    key = "sk_live_a1b2c3d4e5f6g7h8"
    tool = api.add_tool(endpoint.url, path="/a", auth=bearer(), fixedParams={"api_key": key})
    edit(tenant.signed_in(tenant.admin), tool, path="/b")
    edit(api, tool, auth=bearer(NEW_TOKEN), fixedParams={})
    api.delete(route(tool))

    whole = api.get(f"{route(tool)}/revisions")
    assert [each["event"] for each in data(whole)] == ["deleted", "updated", "updated", "created"]
    assert [change["field"] for change in data(whole)[1]["changes"]] == ["fixedParams", "auth"]
    assert not any(secret in whole.text for secret in (TOKEN, NEW_TOKEN, key))

    first = api.get(f"{route(tool)}/revisions?limit=2").json()
    [entry] = data(api.get(f"{route(tool)}/revisions?limit=1&after={first['next']}"))
    assert (entry["revision"], entry["actor"]) == (2, tenant.admin.email)
    assert entry["changes"] == [{"field": "path", "before": "/a", "after": "/b"}]


def test_an_outsider_reaches_no_history_and_a_viewer_only_reads_it(tenant, api, endpoint):
    tool = edit(api, api.add_tool(endpoint.url, openToAll=True), path="/b")
    outsider, viewer = Tenant(tenant.server).api, tenant.signed_in(tenant.add_user("viewer"))
    assert outsider.get(f"{route(tool)}/revisions").status_code == 404
    assert restore(outsider, tool).status_code == 404
    assert len(data(viewer.get(f"{route(tool)}/revisions"))) == 2
    assert restore(viewer, tool).status_code == 403


def test_an_edit_is_undone_for_the_next_call_unless_the_tool_has_moved_on(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agentId=agent, method="GET", path="/a")
    assert restore(api, tool).status_code == 409
    edit(api, tool, method="POST", path="/b")
    assert restore(api, tool, expectedRevision=1).status_code == 409
    assert restore(api, tool, revision=10**30).status_code == 404

    restored = data(restore(api, tool, expectedRevision=2))
    assert (restored["revision"], restored["effect"]) == (3, "read")
    api.invoke(agent)
    assert (endpoint.requests[0].method, endpoint.requests[0].target) == ("GET", "/a")
    assert data(restore(api, tool, revision=2))["path"] == "/b"


def test_a_name_that_has_been_taken_since_stops_a_restore(api, endpoint):
    tool = api.add_tool(endpoint.url)
    api.delete(route(tool))
    namesake = api.add_tool(endpoint.url)
    refused = restore(api, tool)
    assert refused.status_code == 409
    assert refused.json()["message"] == "A tool with this name already exists"
    api.delete(route(namesake))
    assert data(restore(api, tool))["deletedAt"] is None


def test_each_origin_gets_only_its_own_secret_back(api, agent, endpoint, elsewhere):
    tool = api.add_tool(endpoint.url, agent, auth=bearer())
    edit(api, tool, baseUrl=elsewhere.url, auth=bearer(NEW_TOKEN))
    data(restore(api, tool, revision=1))
    assert sent_token(api, agent, endpoint) == TOKEN
    data(restore(api, tool, revision=2))
    assert sent_token(api, agent, elsewhere) == NEW_TOKEN


def test_a_connection_that_has_lost_the_origin_is_not_restored(api, endpoint, elsewhere):
    connection = add_connection(api, endpoint.url, elsewhere.url)
    tool = api.add_tool(endpoint.url, connectionId=connection)
    edit(api, tool, baseUrl=elsewhere.url)
    data(api.patch(f"/connections/{connection}", json={"origins": [elsewhere.url]}))
    assert restore(api, tool).status_code == 409


def test_a_member_cannot_restore_a_connection_that_they_could_not_attach(
    tenant, api, agent, endpoint
):
    editor = tenant.signed_in(tenant.add_user("editor"))
    connection = add_connection(api, endpoint.url)
    tool = api.add_tool(endpoint.url, agentId=agent, connectionId=connection)
    edit(editor, tool, toolDescription="Reworded")
    assert data(restore(editor, tool))["connectionId"] == connection
    edit(api, tool, connectionId=None)
    assert restore(editor, tool).status_code == 403
    assert data(restore(api, tool))["connectionId"] == connection


def test_a_member_cannot_restore_what_was_another_customers(tenant, api, endpoint):
    tool = api.add_tool(endpoint.url, customerUID=tenant.add_customer().id, auth=bearer())
    edit(api, tool, customerUID=tenant.customer.id, auth=None)
    assert restore(tenant.signed_in(tenant.add_user("editor")), tool).status_code == 403


def test_undoing_a_delete_gives_back_links_and_the_children_that_went_with_it(api, agent, endpoint):
    gone = api.add_agent()
    parent = api.add_tool(endpoint.url, agent, gone)

    def add_child(name, of=parent):
        return api.add_tool(endpoint.url, agent, toolName=name, parentToolId=of["toolId"])

    child, earlier, clashing = add_child("child"), add_child("earlier"), add_child("clashing")
    grandchild = add_child("grandchild", child)
    api.delete(route(earlier))
    api.delete(route(parent))
    api.delete(f"/agents/{gone}")
    api.add_tool(endpoint.url, toolName="clashing")

    [warning] = data(restore(api, parent))["warnings"]
    assert "clashing stays deleted" in warning
    assert linked(api, agent) == [each["toolId"] for each in (parent, child, grandchild)]
    assert [api.get(route(each)).status_code for each in (earlier, clashing)] == [404, 404]


def test_a_child_comes_back_alone_without_its_deleted_parent(api, endpoint):
    parent = api.add_tool(endpoint.url)
    child = api.add_tool(endpoint.url, toolName="child", parentToolId=parent["toolId"])
    api.delete(route(parent))
    assert data(restore(api, child))["parentToolId"] is None


def test_a_deleted_tool_whose_connection_is_gone_comes_back_switched_off(api, endpoint):
    connection = add_connection(api, endpoint.url)
    tool = api.add_tool(endpoint.url, connectionId=connection)
    api.delete(route(tool))
    data(api.delete(f"/connections/{connection}"))
    restored = data(restore(api, tool))
    assert not restored["isActive"]
    assert "switched off" in restored["warnings"][0]


def test_a_member_is_never_told_of_other_customers_tools_by_a_connection(tenant, api, endpoint):
    editor, other = tenant.signed_in(tenant.add_user("editor")), tenant.add_customer()
    connection = add_connection(api, endpoint.url)
    theirs = api.add_tool(
        endpoint.url, toolName="theirs", customerUID=other.id, connectionId=connection
    )
    address, limit = f"/connections/{connection}", {"customerUID": tenant.customer.id}
    assert editor.delete(address).status_code == 403
    assert api.patch(address, json=limit).status_code == 409

    api.delete(route(theirs))
    data(api.patch(address, json=limit))
    assert data(restore(api, theirs))["connectionId"] is None
    editor.add_tool(endpoint.url, toolName="ours", connectionId=connection)
    assert editor.delete(address).json()["message"] == "This connection is used by ours"


def test_going_back_to_a_version_whose_connection_is_gone_warns(api, site, agent, endpoint):
    connection = add_connection(api, endpoint.url)
    tool = api.add_tool(endpoint.url, agent, connectionId=connection)
    data(api.post(f"/agents/{agent}/versions"))
    api.delete(route(tool))
    data(api.delete(f"/connections/{connection}"))
    [warning] = data(api.patch(f"/agents/{agent}", json={"liveVersion": 1}))["warnings"]
    assert warning.startswith("Calls to book will fail")
    assert not api.invoke(agent)["success"]
    assert warning in site.post(f"/agents/{agent}/versions/1/pin", follow_redirects=True).text


def test_a_restored_tool_does_not_return_to_an_agent_of_another_customer(
    tenant, api, agent, endpoint
):
    hill = tenant.add_customer()
    tool = api.add_tool(endpoint.url, customerUID=hill.id, auth=bearer())
    edit(api, tool, customerUID=None)
    data(api.post(f"/agents/{agent}/linked-tools", json={"toolId": tool["toolId"]}))
    data(api.delete(route(tool)))
    restored = restore(api, tool, revision=1)
    assert data(restored)["customerUID"] == hill.id
    assert "belongs to another customer" in restored.text
    assert linked(api, agent) == []
