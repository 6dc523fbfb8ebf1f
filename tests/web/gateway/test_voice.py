import json

import pytest
from pydantic import BaseModel, TypeAdapter

from tests.support.callers import HANDSHAKE, NO_VAPI, call_through, rpc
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


def test_a_long_result_fits_retell_and_a_repeat_says_so_first(api, agent, endpoint):
    endpoint.reply({"rows": [{"note": "é" * 50}] * 270, "total": 270})
    api.add_tool(endpoint.url, agent)
    body = {"name": "book", "args": {}, "call": {"call_id": "c"}}
    first, again = (api.post(f"/agents/{agent}/retell", json=body) for _ in range(2))
    for response in (first, again):
        assert len(response.content) <= 15_000
        assert (response.json()["truncated"], response.json()["result"]["total"]) == (True, 270)
    assert again.text.startswith('{"alreadyDone":')
    for row in api.get("/dynamic-tool-logs").json()["data"]:
        assert "Retell takes 15,000 bytes" in str(api.log(row)["notes"])
    [repeat] = tool_calls(api, agent, {"id": "a", "name": "book"}, call={"id": "c"})
    assert repeat["result"].startswith('{"alreadyDone":')


@pytest.mark.parametrize("line", ["Please hold. " * 100 + "Thanks", "🎉 " * 400 + "Thanks"])
def test_a_line_too_long_for_vapi_is_cut_at_a_word_and_warned_of(line, api, agent):
    saved = api.add_tool("", agent, mock=True, messages={"start": line})
    [message] = export(api, agent, "vapi")[0]["messages"]
    assert 1900 < len(message["content"].encode("utf-16-le")) <= 2000
    assert line.startswith(message["content"] + " ")
    assert ["start line cut short" in warning for warning in saved["warnings"]] == [True]


def test_vapi_gets_properties_for_a_free_form_object_and_one_timeout_for_all_tools(api, agent):
    api.add_tool("", agent, mock=True, parameterSchema=schema(extra="object"), timeoutMs=1000)
    api.add_tool("", agent, mock=True, toolName="slow", timeoutMs=20_000)
    tools = export(api, agent, "vapi")
    assert tools[0]["function"]["parameters"]["properties"]["extra"]["properties"] == {}
    assert [tool["server"]["timeoutSeconds"] for tool in tools] == [25, 25]


def test_pipecat_with_gemini_gets_simple_schemas_whose_arguments_work(api, agent, endpoint):
    from google.genai.types import Schema

    parameters = schema(
        size={"type": "number", "exclusiveMinimum": 0, "multipleOf": 2, "examples": [4]},
        kinds={"type": "array", "items": {"oneOf": [{"const": "a"}]}, "uniqueItems": True},
        extras={"type": "array", "items": {"type": "object"}},
    )
    api.add_tool(endpoint.url, agent, parameterSchema=parameters)
    path = f"/agents/{agent}/mcp"
    whole, simple = (
        rpc(api, path + query, HANDSHAKE, "tools/list").json()["result"]["tools"][0]["inputSchema"]
        for query in ("", "?schemas=gemini")
    )
    assert whole["properties"]["size"]["multipleOf"] == 2
    assert Schema.model_validate(simple).properties["extras"].items.type == "STRING"
    call = {"name": "book", "arguments": {"extras": ['{"a": 1}']}}
    rpc(api, f"{path}?schemas=gemini", HANDSHAKE, "tools/call", call)
    assert endpoint.requests[0].json() == {"extras": [{"a": 1}]}
