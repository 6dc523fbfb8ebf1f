"""A call's start, and slow tools, on the voice platforms."""

import json

import httpx
import pytest

from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import wait_for
from tests.support.tenants import data, schema
from tests.support.tools import change

NUMBER = "+14155550100"
VAPI_CALL = {"id": "c", "customer": {"number": NUMBER}}


@pytest.fixture
def post(api, agent):
    return lambda path, body: (
        api.post(f"/agents/{agent}/{path}", json=body).raise_for_status().json()
    )


@pytest.fixture
def export(api, agent):
    return lambda platform: data(api.get(f"/agents/{agent}/tools?format={platform}"))[0]


@pytest.fixture
def saved(api, agent, endpoint):
    """Gives the agent a look-up, and tells what it saved."""
    endpoint.reply({"name": "Ada"})
    fields = {"saveFields": {"who": "name"}, "responseFields": {"name": "name"}, "method": "GET"}
    api.add_tool(endpoint.url, agent, toolName="find", path="/{{caller_number}}", **fields)
    api.add_tool("", agent, toolName="echo", mock=True, fixedParams={"who": "{{saved.who}}"})
    change(api, agent, onStart=["find"])

    def saved():
        result = api.invoke(agent, {}, "echo", conversationId="c")["result"]
        return result.get("params", {}).get("who")

    return saved


def test_vapis_start_gives_variables_and_runs_once(saved, post, endpoint):
    reply = post(
        "vapi?assistantId=a1", {"message": {"type": "assistant-request", "call": VAPI_CALL}}
    )
    variables = reply["assistantOverrides"]["variableValues"]
    assert (reply["assistantId"], variables["find_name"], saved()) == ("a1", "Ada", "Ada")
    post("vapi", {"message": {"type": "status-update", "status": "in-progress", "call": VAPI_CALL}})
    assert len(endpoint.requests) == 1


def test_retells_start_saves_nothing_until_it_names_its_call(saved, post):
    reply = post("retell", {"event": "call_inbound", "call_inbound": {"from_number": NUMBER}})
    assert json.loads(reply["call_inbound"]["dynamic_variables"]["find"]) == {"name": "Ada"}
    assert saved() is None
    post("retell", {"event": "call_started", "call": {"call_id": "c", "from_number": NUMBER}})
    assert saved() == "Ada"


def test_a_webhook_with_no_headers_can_have_the_key_in_its_url(server, api, agent):
    def status(key):
        url = f"{server.url}/api/v1/agents/{agent}/retell".replace("//", f"//oktivo:{key}@")
        return httpx.post(url, json={"event": "call_inbound"}, trust_env=False).status_code

    assert [status(key) for key in (api.token, "okt_wrong", "", "%ff")] == [200, 401, 401, 401]


def test_elevenlabs_gets_every_variable_when_a_look_up_fails(saved, post, endpoint):
    endpoint.reply(status=500)
    variables = post("elevenlabs", {"caller_id": NUMBER})["dynamic_variables"]
    assert variables.pop("today").startswith("Today is")
    assert variables == {"find": "", "find_name": ""}


def test_elevenlabs_binds_the_conversation_and_reads_back(api, agent, endpoint, post, export):
    parameters = schema("slot", slot={"type": "string", "pattern": "^.$"})
    fields = {"parameterSchema": parameters, "path": "/{{caller_number}}"}
    api.add_tool(endpoint.url, agent, readBack="At {{slot}}?", **fields)
    properties = export("elevenlabs")["tool_config"]["api_schema"]["request_body_schema"][
        "properties"
    ]
    assert set(properties.pop("slot")) == {"type", "description"}

    def call(*said):
        entries = [{"role": ("user", "agent")[n % 2], "message": m} for n, m in enumerate(said)]
        known = {
            "system__conversation_id": "c",
            "system__caller_id": NUMBER,
            "system__conversation_history": json.dumps({"entries": entries}),
        }
        bound = {name: known[each["dynamic_variable"]] for name, each in properties.items()}
        return post("elevenlabs/book", {"slot": "7", **bound})

    assert call("Book 7")["say"] == "At 7?"
    assert call("Book 7", "At 7?", "Yes") == {"ok": True}
    [sent] = endpoint.requests
    assert (sent.target, sent.json()) == ("/%2B14155550100", {"slot": "7"})


def test_retell_and_elevenlabs_wait_for_a_slow_tool(api, agent, endpoint, export):
    endpoint.reply(delay=0.05)
    api.add_tool(endpoint.url, agent, answerAfterMs=0, timeoutMs=300_000)
    retell, eleven = export("retell"), export("elevenlabs")["tool_config"]
    assert (retell["timeout_ms"], eleven["response_timeout_secs"]) == (305_000, 300)
    assert eleven["execution_mode"] == "async"
    assert api.post(retell["url"], json={"name": "book"}).json() == {"ok": True}
    assert api.post(eleven["api_schema"]["url"], json={}).json() == {"ok": True}


@pytest.mark.parametrize(("arguments", "told"), [({"slot": "7"}, "R-1"), ({}, "INVALID_ARGUMENTS")])
def test_vapi_is_pushed_what_it_did_not_wait_for(
    arguments, told, api, agent, endpoint, post, export
):
    endpoint.handler = lambda _: Answer({"reference": "R-1"}, delay=0.05)
    api.add_tool(
        endpoint.url, agent, answerAfterMs=0, parameterSchema=schema("slot", slot="string")
    )
    assert export("vapi")["async"]
    with Endpoint() as control:
        call = {**VAPI_CALL, "monitor": {"controlUrl": control.url}}
        calls = [{"id": "t", "name": "book", "arguments": arguments}]
        post("vapi", {"message": {"type": "tool-calls", "call": call, "toolCallList": calls}})
        wait_for(lambda: control.requests)
    pushed = control.requests[0].json()
    assert (pushed["type"], pushed["triggerResponseEnabled"]) == ("add-message", True)
    assert told in pushed["message"]["content"]
