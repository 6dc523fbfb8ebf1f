"""An agent's hosts are dialled, and its tokens fetched, before the model asks for a tool."""

import os
import time

import pytest

from tests.support.certificates import serving
from tests.support.endpoint import Endpoint
from tests.support.mcp_server import Scripted, add_server
from tests.support.servers import wait_for
from tests.support.tenants import data

MCP = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
BEGUN = {"type": "status-update", "status": "in-progress", "call": {"id": "c1"}}
OPENINGS = [
    ("GET", "tools", None),
    ("GET", "tools?format=gemini", None),
    ("POST", "mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    ("POST", "conversations/c1/start", {}),
    ("PUT", "conversations/c1", {}),
    ("POST", "vapi", {"message": BEGUN}),
    ("POST", "vapi", {"message": {"type": "assistant-request", "call": {"id": "c1"}}}),
    ("POST", "retell", {"event": "call_inbound", "call_inbound": {}}),
    ("POST", "retell", {"event": "call_started", "call": {"call_id": "c1"}}),
    ("POST", "elevenlabs", {"conversation_id": "c1"}),
]


@pytest.fixture
def certificate():
    """The one that the tests' servers trust."""
    return os.environ["SSL_CERT_FILE"]


@pytest.fixture
def host(certificate):
    with Endpoint(ssl=serving(certificate)) as running:
        yield running


def list_tools(api, agent):
    api.get(f"/agents/{agent}/tools").raise_for_status()


@pytest.mark.parametrize(("method", "route", "body"), OPENINGS)
def test_a_start_or_a_list_connects_and_sends_nothing(api, agent, host, method, route, body):
    api.add_tool(host.url, agent)
    assert not host.dials
    api.request(method, f"/agents/{agent}/{route}", json=body, headers=MCP).raise_for_status()
    wait_for(lambda: host.dials)
    assert not host.requests
    assert api.invoke(agent)["success"]
    assert len(host.requests) == 1


def test_a_chat_connects_to_its_tools_hosts(api, host, endpoint):
    endpoint.reply(status=400)
    agent = api.add_agent(model={"provider": "openai", "name": "m", "baseUrl": endpoint.url})
    api.add_tool(host.url, agent)
    api.post(f"/agents/{agent}/chat", json={"message": "Hello"})
    wait_for(lambda: host.dials)


def test_the_chats_model_is_connected(api, host):
    list_tools(api, api.add_agent(model={"provider": "openai", "name": "m", "baseUrl": host.url}))
    wait_for(lambda: host.dials)
    assert not host.requests


def test_a_slots_host_is_connected(api, host):
    fields = {"name": "Diary", "baseUrl": host.url, "origins": [host.url]}
    made = api.post("/connections", json={**fields, "auth": {"type": "bearer", "token": "t" * 20}})
    assert made.is_success, made.text
    agent = api.add_agent(connections={"diary": made.json()["data"]["connectionId"]})
    api.add_tool("", agent, connectionSlot="diary")
    list_tools(api, agent)
    wait_for(lambda: host.dials)


def test_an_mcp_server_is_connected_without_a_message(api, agent, certificate):
    with Scripted(ssl=serving(certificate)) as remote:
        add_server(api, remote.url, agent)
        dials, requests = remote.dials, len(remote.requests)
        list_tools(api, agent)
        wait_for(lambda: remote.dials > dials)
        assert len(remote.requests) == requests


def with_token(api, agent, host, issuer, **fields):
    auth = {"type": "oauth2", "tokenUrl": issuer.url, "clientId": "id", "clientSecret": "s" * 20}
    return api.add_tool(host.url, agent, auth=auth, **fields)


def test_a_token_is_fetched_once_ahead_of_its_call(api, agent, host, endpoint):
    endpoint.reply({"access_token": "fetched-ahead", "token_type": "Bearer", "expires_in": 3600})
    with_token(api, agent, host, endpoint)
    list_tools(api, agent)
    wait_for(lambda: endpoint.requests)
    assert api.invoke(agent)["success"]
    assert host.requests[0].headers["Authorization"] == "Bearer fetched-ahead"
    assert len(endpoint.requests) == 1


def test_only_tokens_still_in_use_are_renewed_between_calls(api, agent, host, endpoint):
    with Endpoint() as former:
        for issuer in (former, endpoint):
            issuer.reply({"access_token": "short-lived", "token_type": "Bearer", "expires_in": 4})
        removed = with_token(api, agent, host, former, toolName="text")["toolId"]
        with_token(api, agent, host, endpoint)
        list_tools(api, agent)
        wait_for(lambda: former.requests)
        api.delete(f"/agents/{agent}/linked-tools/{removed}").raise_for_status()
        wait_for(lambda: len(endpoint.requests) > 1)
        api.delete(f"/agents/{agent}").raise_for_status()
        assert len(former.requests) == 1


def test_a_pinned_versions_token_is_renewed_and_masked_in_a_long_reply(api, agent, host, endpoint):
    endpoint.reply({"access_token": "short-lived", "token_type": "Bearer", "expires_in": 4})
    tool = with_token(api, agent, host, endpoint)["toolId"]
    version = data(api.post(f"/agents/{agent}/versions"))["version"]
    api.patch(f"/agents/{agent}", json={"liveVersion": version}).raise_for_status()
    api.delete(f"/agents/{agent}/linked-tools/{tool}").raise_for_status()
    list_tools(api, agent)
    wait_for(lambda: len(endpoint.requests) > 1)

    host.reply({"rows": [{"note": "Sent short-lived"}, *[{"id": 1}] * 9000]})
    answer = api.invoke(agent)
    api.delete(f"/agents/{agent}").raise_for_status()
    assert answer["result"]["result"]["rows"][0] == {"note": "Sent [redacted]"}
    assert "short-lived" not in str(api.log(answer))


def test_a_tool_that_the_model_cant_call_is_not_warmed(api, agent, host, certificate):
    with Endpoint(ssl=serving(certificate)) as unused:
        api.add_tool(unused.url, agent, toolName="audit", hidden=True)
        api.add_tool(host.url, agent)
        list_tools(api, agent)
        wait_for(lambda: host.dials)
        assert not unused.dials


def test_a_call_keeps_its_agent_warm_through_an_edit(api, agent, host, endpoint):
    api.add_tool(endpoint.url, agent)
    list_tools(api, agent)
    api.add_tool(host.url, agent, toolName="text")
    assert api.invoke(agent)["success"]
    wait_for(lambda: host.dials)


def test_a_refused_credential_is_not_tried_again_by_a_list(api, agent, host, endpoint):
    endpoint.reply({"error": "invalid_client"}, status=401)
    with_token(api, agent, host, endpoint)
    list_tools(api, agent)
    wait_for(lambda: endpoint.requests)
    # The call joins the request that is under way, or makes its own. Both have ended after it.
    assert not api.invoke(agent)["success"]
    tries = len(endpoint.requests)
    with Endpoint() as other:
        other.reply({"access_token": "fetched-ahead", "token_type": "Bearer"})
        with_token(api, agent, host, other, toolName="text")
        list_tools(api, agent)
        assert api.invoke(agent, toolName="text")["success"]
    assert len(endpoint.requests) == tries


def test_a_renewal_that_is_refused_is_not_tried_again_by_a_list(api, agent, host, endpoint):
    endpoint.reply({"access_token": "short-lived", "token_type": "Bearer", "expires_in": 4})
    with_token(api, agent, host, endpoint)
    assert api.invoke(agent)["success"]
    endpoint.reply({"error": "invalid_client"}, status=401)
    time.sleep(3)  # It is now due, but still good.
    list_tools(api, agent)
    wait_for(lambda: len(endpoint.requests) == 2)
    time.sleep(1)
    with Endpoint() as other:
        other.reply({"access_token": "fetched-ahead", "token_type": "Bearer"})
        with_token(api, agent, host, other, toolName="text")
        list_tools(api, agent)
        assert api.invoke(agent, toolName="text")["success"]
    assert len(endpoint.requests) == 2
