import json

import pytest

from oktivo.core.mcp.messages import HANDSHAKE_VERSIONS
from tests.support.callers import HANDSHAKE, MODERN, rpc, with_client
from tests.support.tenants import Tenant, data, schema

both_eras = pytest.mark.parametrize("version", [HANDSHAKE, MODERN])
ASKS = {"elicitation": {}}


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", MODERN)])
def test_the_official_client_lists_and_calls(mode, version, api, agent, endpoint):
    import mcp

    endpoint.reply([1, 2])
    api.add_tool(endpoint.url, agent, toolName="find", method="GET", displayName="Find a slot")
    api.add_tool(endpoint.url, agent, parameterSchema=schema("slot", slot="string"))
    api.add_tool(endpoint.url, agent, toolName="move", effect="idempotent_write")

    async def work(client):
        with pytest.raises(mcp.MCPError, match="has no tool nap") as unknown:
            await client.call_tool("nap")
        assert (client.protocol_version, unknown.value.code) == (version, -32602)
        return (
            await client.list_tools(),
            await client.call_tool("find"),
            await client.call_tool("book"),
        )

    listing, found, refused = with_client(api, f"/agents/{agent}/mcp", work, mode=mode)
    assert listing.next_cursor is None
    assert [
        (tool.title, tool.annotations.read_only_hint, tool.annotations.idempotent_hint)
        for tool in listing.tools
    ] == [("Find a slot", True, True), ("book", False, False), ("move", False, True)]
    assert (found.content[0].text, found.structured_content) == ("[1,2]", {"result": [1, 2]})
    assert (found.is_error, refused.is_error) == (False, True)
    assert "INVALID_ARGUMENTS" in refused.content[0].text


@pytest.mark.parametrize(
    ("mode", "action", "told"),
    [
        ("auto", "accept", '"ok":true'),
        ("auto", "decline", "declined"),
        ("auto", "cancel", "declined"),
        ("legacy", "accept", "AWAITING_APPROVAL"),
    ],
)
def test_the_clients_user_is_asked_where_it_can_ask(mode, action, told, api, agent, endpoint):
    from mcp_types import ElicitResult

    amount = schema(amount="integer")
    api.add_tool(endpoint.url, agent, requiresConfirmation=True, parameterSchema=amount)
    questions = []

    async def ask(_, params):
        questions.append(params.message)
        return ElicitResult(action=action)

    result = with_client(
        api,
        f"/agents/{agent}/mcp",
        lambda client: client.call_tool("book", {"amount": 42}),
        mode=mode,
        elicitation_callback=ask,
    )
    assert told in result.content[0].text
    assert questions == (['Approve book?\n{\n  "amount": 42\n}'] if mode == "auto" else [])
    assert len(endpoint.requests) == ("ok" in told)
    assert len(data(api.get("/dynamic-tool-logs"))) == 1


def test_a_request_state_approves_only_its_own_call_and_only_once(tenant, api, agent, endpoint):
    other_agent, amount = api.add_agent(), schema(amount="integer")
    api.add_tool(
        endpoint.url, agent, other_agent, requiresConfirmation=True, parameterSchema=amount
    )

    def call(api=api, agent=agent, **params):
        params = {"name": "book", "arguments": {"amount": 1}, **params}
        return rpc(
            api, f"/agents/{agent}/mcp", MODERN, "tools/call", params, capabilities=ASKS
        ).json()

    yes = {"approval": {"action": "accept"}}
    state = call(inputResponses=yes)["result"]["requestState"]
    for misuse in (
        {"arguments": {"amount": 900}},
        {"api": tenant.key()},
        {"agent": other_agent},
        {"requestState": state[:-9] + "é"},
    ):
        reply = call(**{"requestState": state, "inputResponses": yes, **misuse})
        assert reply["error"]["code"] == -32602
    assert call(requestState=state)["result"]["resultType"] == "input_required"
    assert endpoint.requests == []

    for _ in range(2):
        assert call(requestState=state, inputResponses=yes)["result"]["isError"] is False
    assert len(endpoint.requests) == 1


@both_eras
def test_a_client_that_cannot_ask_gets_the_hold_outside_the_models_view(
    version, api, agent, endpoint
):
    api.add_tool(endpoint.url, agent, requiresConfirmation=True)
    only_links = {"elicitation": {"url": {}}}
    route = f"/agents/{agent}"
    reply = rpc(
        api, f"{route}/mcp", version, "tools/call", {"name": "book"}, capabilities=only_links
    )
    result = reply.json()["result"]
    hold = result.pop("_meta")["oktivo/confirmation"]
    assert hold["id"] not in json.dumps(result)
    assert api.post(f"{route}/confirmations/{hold['id']}", json={"decision": "approve"}).json()[
        "success"
    ]


@both_eras
def test_an_edit_holds_for_the_next_listing(version, api, agent, endpoint):
    def names():
        listing = rpc(api, f"/agents/{agent}/mcp", version, "tools/list").json()["result"]
        return [tool["name"] for tool in listing["tools"]]

    assert names() == []
    api.add_tool(endpoint.url, agent)
    assert names() == ["book"]


def test_a_conversation_is_named_by_a_header_and_never_by_the_rpc_id(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, fixedParams={"room": "{{room}}"})
    api.put(f"/agents/{agent}/conversations/é1", json={"variables": {"room": 4}})
    api.put(f"/agents/{agent}/conversations/é2", json={"variables": {"room": 5}})
    for name in ("é1", "é2"):
        headers = {"X-Call-Id": name.encode()}
        rpc(api, f"/agents/{agent}/mcp", HANDSHAKE, "tools/call", {"name": "book"}, headers=headers)
    assert [request.json() for request in endpoint.requests] == [{"room": 4}, {"room": 5}]


@both_eras
def test_what_is_not_a_request_of_the_agents_own_is_turned_away(version, server, api, agent):
    path = f"/agents/{agent}/mcp"

    def status(api=api, **headers):
        return rpc(api, path, version, "tools/list", headers=headers).status_code

    assert (status(), status(Origin="http://localhost:6274")) == (200, 200)
    assert (status(Origin="https://elsewhere.example"), status(Origin="http://[")) == (403, 403)
    assert status(Tenant(server).api) == 404
    assert status(**{"X-Conversation-Id": "c" * 201}) == 400
    assert api.get(path).status_code == 405
    headers = {"MCP-Protocol-Version": version, "Content-Type": "application/json"}
    assert api.post(path, content="{", headers=headers).json()["error"]["code"] == -32700
    bad = rpc(api, path, version, "tools/call", {"name": "book", "arguments": 7})
    assert bad.json()["error"]["code"] == -32602


def test_the_handshake_versions_are_the_sdks():
    from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

    assert set(HANDSHAKE_PROTOCOL_VERSIONS) == set(HANDSHAKE_VERSIONS)


@pytest.mark.parametrize(("session", "sent"), [({"X-Session-Id": "s"}, 1), ({}, 2)])
def test_a_vapi_chat_is_one_conversation(api, agent, endpoint, session, sent):
    api.add_tool(endpoint.url, agent)
    for chat_id in ("a", "a", "b"):
        headers = {"X-Chat-Id": chat_id, **session}
        rpc(api, f"/agents/{agent}/mcp", HANDSHAKE, "tools/call", {"name": "book"}, headers=headers)
    assert len(endpoint.requests) == sent
