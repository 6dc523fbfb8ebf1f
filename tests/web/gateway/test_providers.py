import json
from importlib import import_module

import pytest
from pydantic import BaseModel, TypeAdapter

from oktivo.core.formats import MODEL_FORMATS
from tests.support.callers import model_call, told_in
from tests.support.tenants import data, schema

# For each format, the SDK's types for a definition and for a result.
SDK_TYPES = {
    "openai": (
        "openai.types.chat:ChatCompletionFunctionToolParam",
        "openai.types.chat:ChatCompletionToolMessageParam",
    ),
    "openai-responses": (
        "openai.types.responses:FunctionToolParam",
        "openai.types.responses.response_input_item_param:FunctionCallOutput",
    ),
    "openai-realtime": (
        "openai.types.realtime:RealtimeFunctionToolParam",
        "openai.types.realtime:ConversationItemCreateEventParam",
    ),
    "anthropic": ("anthropic.types:ToolParam", "anthropic.types:ToolResultBlockParam"),
    "gemini": ("google.genai.types:FunctionDeclaration", "google.genai.types:Part"),
    "gemini-live": (
        "google.genai.types:FunctionDeclaration",
        "google.genai.types:FunctionResponse",
    ),
    "gemini-interactions": (
        "google.genai.interactions:FunctionParam",
        "google.genai.interactions:FunctionResultStep",
    ),
}
NOTE = schema("slot", slot="string", note="string")


def validate(type_name, value):
    module, name = type_name.split(":")
    sdk_type = getattr(import_module(module), name)
    if issubclass(sdk_type, BaseModel):
        assert not sdk_type.model_validate(value).model_extra
    else:
        TypeAdapter(sdk_type).validate_python(value, extra="forbid")


def run(api, agent, format, calls, **fields):
    return api.post(
        f"/agents/{agent}/tool-calls", json={"format": format, "calls": calls, **fields}
    )


def export(api, agent, format):
    return data(api.get(f"/agents/{agent}/tools", params={"format": format}))


@pytest.mark.parametrize("format", MODEL_FORMATS)
def test_definitions_and_results_are_the_sdks_own_types(format, api, agent, endpoint):
    auth = {"type": "bearer", "token": "tok-1234567890"}
    api.add_tool(endpoint.url, agent, parameterSchema=NOTE, strict=True, auth=auth)
    definition_type, result_type = SDK_TYPES[format]

    [definition] = export(api, agent, format)
    validate(definition_type, definition)
    assert definition.get("function", definition)["name"] == "book"
    assert endpoint.url not in json.dumps(definition)
    assert "tok-" not in json.dumps(definition)

    asked = [("book", {"slot": "S7"}), ("book", '{"slot": "S'), ("b\0" + "o" * 300, {})]
    calls = [model_call(format, *call, f"id{n}") for n, call in enumerate(asked)]
    results = data(run(api, agent, format, calls))
    for n, result in enumerate(results):
        validate(result_type, result)
        assert f'"id{n}"' in json.dumps(result)
    done, malformed, unknown = (told_in(format, result) for result in results)
    assert done == {"ok": True}
    assert "Not valid JSON" in malformed["fields"]["arguments"]
    assert "has no tool" in unknown["detail"]
    if "is_error" in results[0]:
        assert [result["is_error"] for result in results] == [False, True, True]


def test_an_option_is_nullable_only_in_openais_strict_form(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, parameterSchema=NOTE, strict=True)
    api.add_tool(endpoint.url, agent, parameterSchema=NOTE, toolName="loose")

    strict, loose = (tool["function"] for tool in export(api, agent, "openai"))
    assert (strict["strict"], strict["parameters"]["required"]) == (True, ["slot", "note"])
    assert strict["parameters"]["properties"]["note"]["type"] == ["string", "null"]
    assert loose["strict"] is False
    for plain in (
        loose["parameters"],
        export(api, agent, "openai-realtime")[0]["parameters"],
        export(api, agent, "anthropic")[0]["input_schema"],
        export(api, agent, "gemini")[0]["parametersJsonSchema"],
    ):
        assert (plain["required"], plain["properties"]["note"]["type"]) == (["slot"], "string")

    run(api, agent, "openai", [model_call("openai", "book", {"slot": "S7", "note": None}, "c1")])
    assert endpoint.requests[0].json() == {"slot": "S7"}


def test_a_gemini_call_needs_neither_its_part_nor_an_id(api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    calls = [{"name": "book"}, {"text": None, "function_call": {"id": None, "name": "book"}}]
    answer = {"functionResponse": {"name": "book", "response": {"output": {"ok": True}}}}
    assert data(run(api, agent, "gemini", calls, conversationId="c")) == [answer, answer]
    assert len(endpoint.requests) == 2


def test_the_caller_learns_of_a_hold_and_the_model_does_not_learn_its_id(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, requiresConfirmation=True, path="/{{user.id}}")
    calls = [model_call("anthropic", "book", {}, "t1")]
    reply = run(api, agent, "anthropic", calls, user={"id": "u7"}).json()

    [hold] = reply["confirmations"]
    assert (hold["callId"], hold["name"]) == ("t1", "book")
    assert hold["id"] not in json.dumps(reply["data"])
    api.post(f"/agents/{agent}/confirmations/{hold['id']}", json={"decision": "approve"})
    assert [request.target for request in endpoint.requests] == ["/u7"]


@pytest.mark.parametrize(
    ("format", "bad", "message"),
    [
        ("cohere", [], "format: "),
        ("openai", [{"id": "c2"}], "calls.1.function.name is required"),
        ("openai-responses", [{"id": "fc", "name": "book"}], "calls.1.call_id is required"),
        ("anthropic", [{"id": "t" * 201, "name": "book"}], "calls.1.id: "),
        ("gemini", [{"functionCall": 7}], "calls.1: "),
        ("gemini", [{"name": "book"}] * 500, "calls: "),
    ],
)
def test_a_bad_batch_is_refused_before_any_of_it_runs(format, bad, message, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    good = model_call(format if format in MODEL_FORMATS else "openai", "book", {}, "c1")
    response = run(api, agent, format, [good, *bad])
    assert (response.status_code, endpoint.requests) == (400, [])
    assert response.json()["message"].startswith(message)


@pytest.mark.parametrize("format", ["gemini", "gemini-live"])
def test_gemini_gets_a_ref_key_under_another_name(format, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    endpoint.reply({"$ref": "a", "_ref": "b", "rows": [{"$ref": "$ref"}]})
    [result] = data(run(api, agent, format, [model_call(format, "book", {}, "g1")]))
    assert told_in(format, result) == {"__ref": "a", "_ref": "b", "rows": [{"_ref": "$ref"}]}


def test_a_providers_warning_about_a_tool_is_in_its_reply_and_its_export(api, agent):
    sizes = schema(size={"enum": ['12"', '14"']})
    tool = api.add_tool("", agent, mock=True, strict=True, parameterSchema=sizes)
    [warning] = tool["warnings"]
    assert "quotation mark" in warning
    for format, warnings in (("openai", [f"book: {warning}"]), ("anthropic", [])):
        assert api.get(f"/agents/{agent}/tools?format={format}").json()["warnings"] == warnings


def test_more_tools_than_chat_completions_takes_are_warned_of_wherever_they_show(api):
    agent = api.add_agent(availableToolDetails=[{"name": f"t{n}"} for n in range(128)])
    path = f"/agents/{agent}"
    assert data(api.get(path))["warnings"] == []

    shared = {"toolId": api.add_tool("", mock=True)["toolId"]}
    [warning] = data(api.post(f"{path}/linked-tools", json=shared))["warnings"]
    assert "more than 128 tools, and this agent offers 129" in warning
    assert data(api.get(path))["warnings"] == [warning]
    assert api.get(f"{path}/tools?format=openai").json()["warnings"][0] in warning
    assert api.get(f"{path}/tools?format=anthropic").json()["warnings"] == []
    assert "offers 130" in api.add_tool("", agentId=agent, toolName="x", mock=True)["warnings"][0]
    assert data(api.patch(path, json={"availableTools": ["book"]}))["warnings"] == []
