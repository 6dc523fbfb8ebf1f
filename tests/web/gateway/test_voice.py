import json

import pytest
from pydantic import BaseModel, TypeAdapter

from tests.support.callers import HANDSHAKE, NO_VAPI, call_through
from tests.support.servers import mail, wait_for
from tests.support.tenants import Api, data, schema

LINES = {"start": "One moment.", "delayed": "Still looking.", "failed": "The diary is down."}
PARAMETERS = {
    **schema(
        "day",
        day={"type": "string", "format": "date"},
        size={"type": ["integer", "null"], "enum": [1, 2, None]},
        guests={"type": "array", "items": {"$ref": "#/$defs/guest"}, "maxItems": 4},
    ),
    "$defs": {"guest": schema("name", name="string")},
}


def tool_calls(api, agent, *calls, **message):
    message = {"type": "tool-calls", "toolCallList": calls, **message}
    response = api.post(f"/agents/{agent}/vapi", json={"message": message})
    return response.raise_for_status().json()["results"]


def export(api, agent, platform, **options):
    return data(api.get(f"/agents/{agent}/tools?format={platform}", **options))


def unknown_keys(value):
    """Vapi's models let any key through, and its API doesn't."""
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *unknown_keys(list(value.__dict__.values()))]
    children = list(value.values()) if isinstance(value, dict) else value
    return [k for child in children for k in unknown_keys(child)] if type(children) is list else []


@pytest.fixture
def spoken(api, agent, endpoint):
    auth = {"type": "bearer", "token": "tok-1234567890"}
    api.add_tool(endpoint.url, agent, parameterSchema=PARAMETERS, messages=LINES, auth=auth)


@pytest.mark.parametrize("platform", ["vapi", "retell"])
def test_an_export_aims_at_our_route_and_holds_no_secret(platform, spoken, api, agent, endpoint):
    [tool] = export(api, agent, platform, headers={"Host": "tools.example.com"})
    url = tool.get("server", tool)["url"]
    assert url == f"http://tools.example.com/api/v1/agents/{agent}/{platform}"
    for secret in (api.token, "tok-", endpoint.url):
        assert secret not in json.dumps(tool)


def test_the_vapi_export_has_the_spoken_lines_and_outwaits_the_tool(spoken, api, agent):
    [tool] = export(api, agent, "vapi")
    assert {message["type"]: message["content"] for message in tool["messages"]} == {
        "request-start": "One moment.",
        "request-response-delayed": "Still looking.",
        "request-failed": "The diary is down.",
    }
    assert tool["server"]["timeoutSeconds"] == 15


def test_the_vapi_export_and_results_are_the_sdks_own_types(spoken, api, agent):
    pytest.importorskip("vapi", reason=NO_VAPI)
    from vapi.tools.types.create_tools_request import CreateToolsRequest_Function
    from vapi.types import ServerMessageResponseToolCalls

    [tool] = export(api, agent, "vapi")
    assert unknown_keys(CreateToolsRequest_Function.model_validate(tool)) == []
    good = {"id": "c1", "name": "book", "arguments": {"day": "2030-01-31"}}
    results = tool_calls(api, agent, good, {"id": "c2", "name": "book"})
    assert unknown_keys(ServerMessageResponseToolCalls.model_validate({"results": results})) == []


def test_the_retell_export_is_the_sdks_own_type(spoken, api, agent):
    from retell.types.llm_create_params import GeneralToolCustomTool

    [tool] = export(api, agent, "retell")
    TypeAdapter(GeneralToolCustomTool).validate_python(tool, extra="forbid")
    assert tool["execution_message_description"] == "One moment."
    assert tool["parameters"]["properties"]["guests"]["items"]["required"] == ["name"]


def test_vapi_calls_come_in_three_forms_and_are_answered_on_one_line(api, agent, endpoint):
    endpoint.reply(body="Booked\r\nfor today", headers={"content-type": "text/plain"})
    api.add_tool(endpoint.url, agent, parameterSchema=schema("n", n="integer"))
    results = tool_calls(
        api,
        agent,
        {"id": "a", "type": "function", "function": {"name": "book", "arguments": '{"n": 1}'}},
        {"id": "b", "name": "book", "arguments": {"n": 2}},
        {"id": "c", "name": "book", "parameters": {"n": 3}},
    )
    assert results == [
        {"toolCallId": id, "name": "book", "result": "Booked for today"} for id in "abc"
    ]
    assert [request.json()["n"] for request in endpoint.requests] == [1, 2, 3]


def test_vapi_says_the_failed_line_only_when_the_tool_is_down(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, messages=LINES)
    endpoint.reply(status=503)
    [down] = tool_calls(api, agent, {"id": "a", "name": "book"})
    endpoint.reply(status=504)
    [unknown] = tool_calls(api, agent, {"id": "b", "name": "book"})
    assert ("TOOL_UNAVAILABLE" in down["error"], "message" in down) == (True, False)
    assert ("OUTCOME_UNKNOWN" in unknown["error"], unknown["message"]["role"]) == (True, "system")


def test_vapis_other_messages_get_a_plain_200_and_its_own_header_carries_the_key(
    api, agent, server
):
    def post(key):
        body = {"message": {"type": "status-update", "status": "ended"}}
        return Api(server).post(f"/agents/{agent}/vapi", json=body, headers={"X-Vapi-Secret": key})

    assert (post(api.token).status_code, post(api.token).json()) == (200, {})
    assert post("wrong").status_code == 401


def test_the_person_on_the_line_is_the_variable_caller_number(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, fixedParams={"phone": "{{caller_number}}"})
    tool_calls(api, agent, {"id": "a", "name": "book"}, call={"customer": {"number": "+1"}})
    tool_calls(api, agent, {"id": "b", "name": "book"}, call=None, customer={"number": "+2"})
    for direction in ("inbound", "outbound"):
        call = {"direction": direction, "from_number": "+3", "to_number": "+4"}
        api.post(f"/agents/{agent}/retell", json={"name": "book", "args": {}, "call": call})
    assert [request.json()["phone"] for request in endpoint.requests] == ["+1", "+2", "+3", "+4"]


@pytest.mark.parametrize("source", ["vapi", "retell", HANDSHAKE])
def test_a_hold_that_the_caller_cannot_answer_alerts_the_organization(source, tenant, api, agent):
    api.add_tool("", agent, mock=True, requiresConfirmation=True)
    call_through(source, api, agent, "book", {}, "c")
    assert wait_for(lambda: tenant.admin.email in mail())


@pytest.mark.parametrize(
    ("chats", "sent"),
    [
        ([{"id": "a", "sessionId": "s"}, {"id": "b", "sessionId": "s"}], 1),
        ([{"id": "a", "sessionId": None}, {"id": "a"}], 1),
        ([{"id": "a"}, {"id": "b"}], 2),
    ],
)
def test_a_vapi_chats_session_or_else_its_id_is_the_conversation(api, agent, endpoint, chats, sent):
    api.add_tool(endpoint.url, agent)
    for number, chat in enumerate(chats):
        tool_calls(api, agent, {"id": f"c{number}", "name": "book", "arguments": {}}, chat=chat)
    assert len(endpoint.requests) == sent
