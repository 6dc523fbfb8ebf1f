"""Against servers built on the official SDK, of both eras and with both kinds of reply."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.mcp_server import add_server, tool_path
from tests.support.tenants import data
from tests.tools_app.mcp_servers.sdk_server import Diary

BOTH = ["diary.findSlots", "book"]


@pytest.mark.parametrize("json_response", [True, False], ids=["json", "events"])
@pytest.mark.parametrize("version", ["2026-07-28", "2025-11-25"])
def test_a_servers_tools_are_picked_and_called_with_no_needless_handshake(
    api, agent, version, json_response
):
    with Diary(handshake_only=version < "2026", json_response=json_response) as diary:
        server = add_server(api, diary.url, agent, tools=BOTH)
        assert server["protocolVersion"] == version
        effects = [data(api.get(tool_path(server, name)))["effect"] for name in BOTH]
        assert effects == ["read", "write"]

        def find(day):
            # Every caller has the same call id, and must still get an answer of their own.
            found = api.invoke(agent, {"day": day}, "diary_find_slots", callId="c1")
            return found["result"]["result"][0]

        diary.methods.clear()
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(find, "abcdefgh")) == [f"{day} 09:00" for day in "abcdefgh"]
        wanted = {"slot": "S7", "region": "Zürich", "note": {"any": [1, "thing"]}}
        booked = api.invoke(agent, wanted, conversationId="c")
        assert booked["result"] == wanted
        assert api.invoke(agent, wanted, conversationId="c")["repeated"]
        assert diary.bookings == ["S7"]

        refused = api.invoke(agent, {"slot": "taken"})
        assert (refused["outcome"], refused["result"]["error"]) == ("failed", "TOOL_REFUSED")
        assert "The next is 14:30" in refused["result"]["response"]
        greeting = ["initialize", "notifications/initialized"]
        first = greeting if diary.handshake_only else ["server/discover"]
        own_session = greeting if diary.handshake_only else []
        assert diary.methods == first + ["tools/call"] * 8 + own_session + ["tools/call"] * 2

    log = api.log(booked)
    assert log["kind"] == "mcp"
    assert json.loads(log["request"]["body"])["params"] == {"name": "book", "arguments": wanted}
    assert log["request"]["headers"]["MCP-Protocol-Version"] == version


def test_a_session_that_the_server_ended_is_renewed_and_the_write_lands_once(api, agent):
    with Diary(handshake_only=True, json_response=False) as diary:
        add_server(api, diary.url, agent)
        assert api.invoke(agent, {"slot": "S1"})["success"]
        httpx.delete(diary.url, headers={"Mcp-Session-Id": diary.last_session}).raise_for_status()
        assert api.invoke(agent, {"slot": "S2"})["success"]
        assert diary.bookings == ["S1", "S2"]
        assert diary.methods[-3:] == ["initialize", "notifications/initialized", "tools/call"]


def test_one_oktivo_agent_can_be_the_server_of_another(server, api, agent, endpoint):
    endpoint.reply({"booked": "S7"})
    api.add_tool(endpoint.url, inner := api.add_agent())
    auth = {"type": "bearer", "token": api.token}
    add_server(api, f"{server.url}/api/v1/agents/{inner}/mcp", agent, auth=auth)
    assert api.invoke(agent, toolName="diary_book")["result"] == {"booked": "S7"}
