import json

import pytest

from agents_app.chat.events import CONFIRM
from oktivo.accounts.access import Scope
from oktivo.accounts.models import AuditEntry
from tests.support.callers import HANDSHAKE, rpc, with_client
from tests.support.endpoint import Answer
from tests.support.model import ScriptedModel, call
from tests.support.servers import mail, wait_for
from tests.support.tenants import Tenant, data, schema


def command(api, name, /, **arguments):
    params = {"name": name, "arguments": arguments}
    result = rpc(api, "/mcp", HANDSHAKE, "tools/call", params).json()["result"]
    reply = json.loads(result["content"][0]["text"])
    assert result["isError"] == (reply.get("success") is False)
    return reply


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_assistant_sets_up_an_agent_that_works_at_once(mode, tenant, api, endpoint):
    config = {
        "description": "Finds an order",
        "parameters": json.dumps(schema("id", id="string")),
        "method": "GET",
        "baseUrl": endpoint.url,
        "path": "/orders/{{id}}",
        "auth": {"type": "bearer", "token": "tok-1234567890"},
    }

    async def work(client):
        async def use(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            assert "tok-" not in result.content[0].text
            return result.structured_content

        assert len((await client.list_tools()).tools) == 6
        agent = (await use("create_ai_agent", name="Desk", description="Orders"))["aiAgentId"]
        tool = await use(
            "create_tool", aiAgentId=agent, toolType="client", name="find", config=config
        )
        await use("update_tool", toolId=tool["toolId"], config={"path": "/v2/{{id}}"})
        await use("test_tool", toolId=tool["toolId"], arguments={"id": "A7"})
        return agent, await use("list_tools", aiAgentId=agent)

    agent, listing = with_client(api, "/mcp", work, mode=mode)
    [tool] = listing["tools"]
    assert (tool["strict"], tool["revision"], bool(tool["verifiedAt"])) == (True, 2, True)
    assert api.invoke(agent, {"id": "B8"}, "find")["success"]
    assert [request.target for request in endpoint.requests] == ["/v2/A7", "/v2/B8"]
    events = AuditEntry.unscoped.filter(organization=tenant.organization)
    assert {"agent.created", "tool.created", "tool.updated"} <= {row.action for row in events}


def test_an_assistant_talks_to_its_agent_and_cannot_approve_for_a_person(api, endpoint):
    with ScriptedModel() as model:
        agent = command(api, "create_ai_agent", name="Desk", model=model.fields(api))["aiAgentId"]
        api.add_tool(endpoint.url, agent, requiresConfirmation=True)
        model.will("Hello there.", call("book"))

        def say(message):
            talk = {"aiAgentId": agent, "message": message, "conversationId": "c"}
            return command(api, "talk_to_agent", **talk)

        assert say("Hello")["text"] == "Hello there."
        hold = say("Book me in")["confirmation"]
        assert say(f" {CONFIRM}\n")["message"] == "Only a person can approve a held call"
    assert endpoint.requests == []
    api.post(f"/agents/{agent}/confirmations/{hold['id']}", json={"decision": "approve"})
    assert len(endpoint.requests) == 1


def test_an_assistant_answers_local_calls_and_a_hold_alerts_people(tenant, api):
    with ScriptedModel() as model:
        agent = api.add_agent(model=model.fields(api), availableToolDetails=[{"name": "note"}])
        api.add_tool("", agent, mock=True, requiresConfirmation=True)
        model.will(Answer(status=503), call("note"), call("book"))
        failed = command(api, "talk_to_agent", aiAgentId=agent, message="Hello")
        talk = {"aiAgentId": agent, "conversationId": failed["conversationId"]}
        [handed] = command(api, "talk_to_agent", **talk, message="Book")["toolCalls"]
        outputs = [{"id": handed["id"], "output": None}]
        assert command(api, "talk_to_agent", **talk, toolOutputs=outputs)["confirmation"]
    assert wait_for(lambda: tenant.admin.email in mail())


def test_a_refusal_is_a_result_that_names_its_cause(api, agent):
    undescribed = {"type": "object", "properties": {"id": {"type": "string"}}}
    config = {"toolDescription": "Finds", "mock": True, "parameterSchema": undescribed}
    tool = {"aiAgentId": agent, "toolType": "request", "name": "find"}
    assert "needs a description" in command(api, "create_tool", **tool, config=config)["message"]
    assert command(api, "create_tool", **tool, config={**config, "strict": False})["toolId"]
    assert command(api, "create_ai_agent")["message"] == "name is required"


def test_scopes_and_ownership_hold_as_in_the_api(server, tenant, api, agent, endpoint):
    tool_id = api.add_tool(endpoint.url, agent)["toolId"]
    config = {"toolDescription": "Finds", "mock": True}
    commands = {
        "create_tool": {"aiAgentId": agent, "toolType": "request", "name": "a", "config": config},
        "update_tool": {"toolId": tool_id, "name": "b"},
        "list_tools": {"aiAgentId": agent},
        "test_tool": {"toolId": tool_id},
        "talk_to_agent": {"aiAgentId": agent, "message": "Hello"},
    }
    reader, outsider = tenant.key([Scope.LOGS_READ]), Tenant(server).api
    assert "lacks the scope" in command(reader, "create_ai_agent", name="Desk")["message"]
    for name, arguments in commands.items():
        assert "lacks the scope" in command(reader, name, **arguments)["message"]
        assert "not found" in command(outsider, name, **arguments)["message"]
    assert command(outsider, "list_tools") == {"tools": [], "next": None}
    assert [tool["toolName"] for tool in data(api.get(f"/agents/{agent}/tools"))] == ["book"]
    assert endpoint.requests == []
