from datetime import UTC, datetime, timedelta

from logs_app.entries import purge_logs
from logs_app.models import CallLog
from tests.tenants import INTERNAL, data, schema


def test_logs_are_filtered_and_come_newest_first(api, agent, endpoint):
    other = api.add_agent(name="Night desk")
    tool = api.add_tool(endpoint.url, agent, other, parameterSchema=schema(name="string"))
    first = api.invoke(agent, {"name": "Lovelace"}, conversationId="c1")["logId"]
    second = api.invoke(other, {"name": 5})["logId"]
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
