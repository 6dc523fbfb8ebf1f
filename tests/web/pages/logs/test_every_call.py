"""Every page that a link leads to opens, whatever kinds of call the log holds."""

from tests.support.browser import Site, follow_links
from tests.support.mcp_server import Scripted, add_server
from tests.support.tenants import INTERNAL, data, schema


def make_every_kind_of_call(api, endpoint, remote):
    transfers = [{"name": "Desk", "number": "+14155550100"}]
    agent, gone = (api.add_agent(transfers=transfers) for _ in range(2))
    tools = {
        "read": {"method": "GET", "parameterSchema": schema(day="string")},
        "write": {},
        "held": {"requiresConfirmation": True},
        "quiet": {"logBodies": False},
        "mocked": {"mock": True},
        "inline": {"agentId": agent},
        "deleted": {},
        **{kind: {"kind": kind} for kind in ("webhook", "function")},
    }
    ids = {
        name: api.add_tool(
            endpoint.url, *([] if "agentId" in fields else [agent]), toolName=name, **fields
        )["toolId"]
        for name, fields in tools.items()
    }
    api.add_tool("", agent, toolName="local", kind="local")
    api.add_tool(endpoint.url, agentId=gone, toolName="orphan")
    add_server(api, remote.url, agent)

    # The second "write" is a repeat.
    for name in (*tools, "write", "local", "book", "no such/tool?"):
        api.invoke(agent, toolName=name, conversationId="a/b c")
    api.invoke(agent, "{not json", "read")
    api.invoke(gone, toolName="orphan")
    for each in (agent, gone):
        for target in ("Desk", "Nobody"):
            api.invoke(each, {"target": target}, "transfer_call", conversationId="a/b c")
    for decision in ("approve", "decline"):
        hold = api.invoke(agent, toolName="held")["confirmation"]["id"]
        api.post(f"/agents/{agent}/confirmations/{hold}", json={"decision": decision})
    data(api.post(f"/agents/{agent}/versions"))
    api.invoke(agent, toolName="read", version=1)
    api.post(f"/shared-tools/{ids['read']}/test", json={})
    unsaved = {"toolName": "unsaved", "toolDescription": "New", "baseUrl": endpoint.url}
    api.post("/dynamic-tools/verify", json=unsaved)
    report = {"toolId": ids["write"], "agentId": agent, "success": False}
    data(api.post("/internal/dynamic-tool-logs", json=report, headers=INTERNAL))
    for answer in ({"status": 500}, {"status": 404}, {"drop": True}):
        endpoint.reply(**answer)
        for name in ("read", "write"):
            api.invoke(agent, toolName=name)
    data(api.delete(f"/shared-tools/{ids['deleted']}"))
    data(api.delete(f"/agents/{gone}"))
    return agent


def test_every_page_opens_over_every_kind_of_call(server, tenant, site, api, endpoint):
    with Scripted() as remote:
        agent = make_every_kind_of_call(api, endpoint, remote)
    logs = data(api.get("/dynamic-tool-logs"))
    assert {log["outcome"] for log in logs} == {"succeeded", "failed", "unknown", "held"}
    assert {log["kind"] for log in logs} == {"request", "webhook", "function", "local", "mcp"}

    # Editors and the playground's forms show no calls.
    opened = follow_links(site, "/", within=r"(?!/api/|/playground/|/tools/(edit|new|\w+/))")
    assert {f"/logs/{log['logId']}" for log in logs} <= opened.keys()
    assert {f"/agents/{agent}/analysis", "/logs/figures", "/logs/attention"} <= opened.keys()
    with Site(server, tenant.add_user("viewer")) as viewer:
        for path in ("/", "/logs?type=all", "/logs/attention", f"/logs/figures?agentId={agent}"):
            assert viewer.get(path).status_code == 200, path
