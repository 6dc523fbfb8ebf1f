from datetime import UTC, datetime, timedelta

import pytest

from logs_app.entries import purge_logs
from logs_app.models import CallLog
from oktivo.web.api.reference import list_routes
from tests.support.tenants import INTERNAL, Tenant, data, schema


def test_logs_are_filtered_and_come_newest_first(api, agent, endpoint):
    other = api.add_agent(name="Night desk")
    tool = api.add_tool(endpoint.url, agent, other, parameterSchema=schema(name="string"))
    first = api.invoke(agent, {"name": "Lovelace"}, conversationId="c1")["logId"]
    second = api.invoke(other, {"name": ["Ada", "Bob"]})["logId"]
    today = datetime.now(UTC).date()

    def ids(**filters):
        return [log["logId"] for log in data(api.get("/dynamic-tool-logs", params=filters))]

    assert ids(toolId=tool["toolId"]) == [second, first]
    assert ids(**{"from": today - timedelta(1), "to": today}) == [second, first]
    assert ids(to=today - timedelta(2)) == []
    assert ids(agentId=other) == ids(outcome="failed") == ids(q="night") == ids(limit=1) == [second]
    assert ids(conversationId="c1") == ids(q="lovelace") == ids(after=second) == [first]
    assert "from" in api.get("/dynamic-tool-logs?from=yesterday").json()["errors"]


def test_a_row_past_retention_never_shows_and_is_purged(api, agent):
    tool = api.add_tool("https://api.example.com")

    def report(days_ago):
        executed_at = (datetime.now(UTC) - timedelta(days_ago)).isoformat()
        body = {
            "toolId": tool["toolId"],
            "agentId": agent,
            "success": True,
            "executedAt": executed_at,
        }
        return data(api.post("/internal/dynamic-tool-logs", json=body, headers=INTERNAL))["logId"]

    kept, expired = report(29), report(31)
    assert [log["logId"] for log in data(api.get("/dynamic-tool-logs"))] == [kept]
    assert api.get(f"/dynamic-tool-logs/{expired}").status_code == 404
    purge_logs()
    assert [log.id for log in CallLog.unscoped.filter(agent_id=agent)] == [kept]


def test_calls_are_filtered_by_customer(server, tenant, site, api, agent, endpoint):
    own, other = tenant.customer.id, tenant.add_customer().id
    others_agent = api.add_agent(customerUID=other)
    tool = api.add_tool(endpoint.url, agent, others_agent)["toolId"]
    mine, theirs = (api.invoke(each)["logId"] for each in (agent, others_agent))

    def ids(via, **filters):
        return [log["logId"] for log in data(via.get("/dynamic-tool-logs", params=filters))]

    assert ids(api, customerUID=own) == ids(api, customerUID=own, toolId=tool) == [mine]
    assert ids(api, customerUID=other) == [theirs]
    assert ids(api, customerUID="nobody") == ids(api, customerUID=other, agentId=agent) == []
    assert ids(tenant.key(customer_id=own), customerUID=other) == []
    assert ids(Tenant(server).api, customerUID=other) == []
    assert api.get("/dynamic-tool-logs", params={"customerUID": " "}).status_code == 400
    for path in ("/logs", "/logs/export"):
        shown = site.get(path, params={"customerUID": other}).text
        assert theirs in shown
        assert mine not in shown


@pytest.mark.parametrize("query", ["customerUid=x", "outcome=failed&outcome=held"])
def test_every_list_refuses_a_filter_that_it_would_not_apply(query, site, api, agent):
    ids = {"agent_id": agent, "tool_id": "stl_0", "customer_id": "c", "user_id": "u"}
    ids |= {"log_id": "log_0"}
    lists = [
        r.path
        for r in list_routes()
        if r.method == "GET" and (r.operation.query or r.operation.is_paged)
    ]
    assert {"/dynamic-tool-logs", "/agents", "/agents/{agent_id}/tools"} <= set(lists)
    name = query.partition("=")[0]
    for path in lists:
        response = api.get(f"{path.format(**ids)}?{query}")
        assert (response.status_code, list(response.json()["errors"])) == (400, [name]), path
    for path in ("/logs", "/logs/export"):
        response = site.get(f"{path}?{query}")
        assert (response.status_code, name in response.text) == (400, True), path


def test_each_tenant_finds_its_own_calls_of_a_built_in_tool(server, tenant):
    apis = [tenant.api, Tenant(server).api]
    apis += [tenant.key(customer_id=tenant.add_customer().id) for _ in range(2)]
    calls = []
    for api in apis:
        owner = {"customerUID": tenant.customer.id} if api is tenant.api else {}
        agent = api.add_agent(transfers=[{"name": "Desk", "number": "+14155550100"}], **owner)
        calls.append(api.invoke(agent, {"target": "Desk"}, "transfer_call")["logId"])

    found = [data(api.get("/dynamic-tool-logs?toolId=transfer_call")) for api in apis]
    expected = [[calls[3], calls[2], calls[0]], *([call] for call in calls[1:])]
    assert [[log["logId"] for log in logs] for logs in found] == expected
