import pytest

from tests.support.callers import call_through
from tests.support.endpoint import Answer
from tests.support.servers import wait_for
from tests.support.tenants import data
from tests.support.tools import change, edit, route

CALLER = {"variables": {"caller_number": "+14155550100"}}


@pytest.fixture
def look_up(api, agent, endpoint):
    """A hidden look-up at the start, and a tool that shows what it saved."""
    endpoint.reply({"id": "p1"})
    fields = {"method": "GET", "path": "/{{caller_number}}", "saveFields": {"patient": "id"}}
    tool = api.add_tool(endpoint.url, agent, toolName="who", hidden=True, **fields)
    api.add_tool("", agent, toolName="echo", mock=True, fixedParams={"p": "{{saved.patient}}"})
    change(api, agent, onStart=["who"])
    return tool


def start(api, agent):
    return data(api.post(f"/agents/{agent}/conversations/c/start", json=CALLER))


def saved(api, agent):
    return api.invoke(agent, {}, "echo", conversationId="c")["result"].get("params", {}).get("p")


def test_a_start_runs_the_look_ups_past_the_agents_rules_and_keeps_their_values(
    look_up, api, agent, endpoint
):
    change(api, agent, requires=[{"rule": "{{saved.patient}}", "otherwise": "Verify."}])
    started = start(api, agent)
    assert started["results"] == {"who": {"id": "p1"}}
    assert started["today"].startswith("Today is ")
    assert endpoint.requests[0].target == "/%2B14155550100"
    assert saved(api, agent) == "p1"


def test_a_hidden_tool_is_only_for_starts_and_tests(look_up, api, agent, endpoint):
    assert [tool["toolName"] for tool in data(api.get(f"/agents/{agent}/tools"))] == ["echo"]
    assert api.invoke(agent, {}, "who", **CALLER)["error"] == "tool_not_found"
    for source in ("vapi", "retell", "openai"):
        assert "no tool who" in call_through(source, api, agent, "who", {}, "c")["detail"]
    assert not endpoint.requests
    api.post(f"{route(look_up)}/test", json=CALLER)
    assert len(endpoint.requests) == 1


def test_a_start_follows_a_rename_and_never_runs_a_write(look_up, api, agent, endpoint):
    edit(api, look_up, toolName="find", method="POST")
    assert start(api, agent)["results"] == {"find": None}
    assert not endpoint.requests


def test_a_late_look_up_gives_nothing_and_replaces_no_newer_value(
    look_up, api, agent, endpoint, add, release, clock
):
    slow = endpoint.handler
    endpoint.handler = lambda sent: Answer({"id": "p2"}) if "verify" in sent.target else slow(sent)
    fields = {"method": "GET", "path": "/verify", "saveFields": {"patient": "id"}}
    api.add_tool(endpoint.url, agent, toolName="verify", **fields)
    clock.advance_on_request(endpoint, 3)
    assert start(api, agent)["results"] == {"who": None}
    api.invoke(agent, {}, "verify", conversationId="c")
    release()
    wait_for(lambda: len(data(api.get("/dynamic-tool-logs"))) == 2)
    assert saved(api, agent) == "p2"
