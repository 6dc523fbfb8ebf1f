"""The snippets run as they stand. A loopback server stands in for each vendor's service."""

import gc
import json
import subprocess
from functools import partialmethod

import pytest

from oktivo.web.pages.agents.snippets import list_snippets
from tests.support.callers import NO_VAPI
from tests.support.endpoint import Answer, Endpoint
from tests.support.servers import ROOT
from tests.support.tenants import data, schema

TSC = ROOT / "tests/support/typescript/node_modules/.bin/tsc"
ARGUMENTS = {"slot": 'it\'s "7" $HOME `id` \\ é'}

# A snippet is a script, which leaves its clients for the process's end to close.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")


@pytest.fixture(autouse=True)
def _collect_clients():
    """Now, so that their warnings don't fail a later test."""
    yield
    gc.collect()
    gc.freeze()


def openai_reply(item):
    return {"id": "r", "object": "response", "output": [item]}


def anthropic_reply(block):
    return {"id": "m", "type": "message", "role": "assistant", "content": [block]}


def gemini_reply(part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


# A model's two turns: it calls the tool, then answers.
TURNS = {
    "openai": [
        openai_reply(
            {
                "type": "function_call",
                "call_id": "c",
                "name": "book",
                "arguments": json.dumps(ARGUMENTS),
            }
        ),
        openai_reply({"type": "message", "content": [{"type": "output_text", "text": "Done"}]}),
    ],
    "anthropic": [
        anthropic_reply({"type": "tool_use", "id": "t", "name": "book", "input": ARGUMENTS}),
        anthropic_reply({"type": "text", "text": "Done"}),
    ],
    "gemini": [
        gemini_reply({"functionCall": {"name": "book", "args": ARGUMENTS}}),
        gemini_reply({"text": "Done"}),
    ],
}


@pytest.fixture
def snippets(server, api, agent, endpoint):
    endpoint.reply({"reference": "R-4711"})
    api.add_tool(endpoint.url, agent, parameterSchema=schema("slot", slot="string"))
    listed = list_snippets(agent, server.url, api.token, tool_name="book", arguments=ARGUMENTS)
    return {snippet.slug: snippet.code for snippet in listed}


@pytest.fixture
def vendor(monkeypatch):
    with Endpoint() as running:
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI", "RETELL", "ELEVENLABS"):
            monkeypatch.setenv(f"{name}_BASE_URL", running.url)
        for name in ("OPENAI", "ANTHROPIC", "GEMINI", "RETELL", "VAPI", "ELEVENLABS"):
            monkeypatch.setenv(f"{name}_API_KEY", "vendor-key")
        yield running


def test_the_curl_snippet_lists_and_calls(snippets, endpoint):
    printed = subprocess.run(["sh", "-c", snippets["curl"]], capture_output=True, text=True).stdout
    assert '"toolName":"book"' in printed
    assert [request.json() for request in endpoint.requests] == [ARGUMENTS]


def test_the_python_snippet_lists_and_calls(snippets, endpoint, capsys):
    exec(snippets["python"], {})
    assert capsys.readouterr().out == "book: Books\nsucceeded {'reference': 'R-4711'}\n"
    assert [request.json() for request in endpoint.requests] == [ARGUMENTS]


@pytest.mark.parametrize("provider", TURNS)
def test_a_providers_snippet_runs_the_models_call(provider, snippets, vendor, endpoint, capsys):
    vendor.handler = lambda _: Answer(TURNS[provider][len(vendor.requests) - 1])
    exec(snippets[provider], {"input": lambda _: "Book me in"})
    assert capsys.readouterr().out == "Done\n"
    assert [request.json() for request in endpoint.requests] == [ARGUMENTS]
    assert b'"Books"' in vendor.requests[0].body
    assert b"R-4711" in vendor.requests[1].body


def call_as_configured(api, target, body):
    return api.post(target["url"], headers=target["headers"], json=body).text


def keep_tools(vendor, as_listing):
    """Has the vendor keep the tools that it is sent, and gives them."""
    stored = []

    def answer(request):
        if request.method == "GET":
            return Answer(body=json.dumps(as_listing(stored)))
        if request.method == "POST":
            stored.append({**request.json(), "id": "tool_1"})
        return Answer(stored[0])

    vendor.handler = answer
    return stored


def test_the_retell_snippet_adds_tools_that_work_and_keeps_others(
    snippets, vendor, api, monkeypatch
):
    monkeypatch.setenv("RETELL_LLM_ID", "llm_1")
    hang_up = {"type": "end_call", "name": "end_call"}
    vendor.reply({"llm_id": "llm_1", "general_tools": [hang_up, {**hang_up, "name": "book"}]})
    exec(snippets["retell"], {})
    kept, added = vendor.requests[1].json()["general_tools"]
    assert kept == hang_up
    assert "R-4711" in call_as_configured(api, added, {"name": "book", "args": ARGUMENTS})


def test_the_vapi_snippet_adds_tools_that_work(snippets, vendor, api, monkeypatch):
    client = pytest.importorskip("vapi", reason=NO_VAPI).Vapi
    monkeypatch.setattr(client, "__init__", partialmethod(client.__init__, base_url=vendor.url))
    stored = keep_tools(vendor, lambda tools: tools)
    exec(snippets["vapi"], {})
    exec(snippets["vapi"], {})
    assert [request.method for request in vendor.requests] == ["GET", "POST", "GET", "PATCH"]
    calls = [{"id": "c", "name": "book", "arguments": ARGUMENTS}]
    body = {"message": {"type": "tool-calls", "toolCallList": calls}}
    assert "R-4711" in call_as_configured(api, stored[0]["server"], body)


def test_the_elevenlabs_snippet_adds_tools_that_work_and_updates_them(snippets, vendor, api):
    stored = keep_tools(vendor, lambda tools: {"tools": tools, "has_more": False})
    exec(snippets["elevenlabs"], {})
    exec(snippets["elevenlabs"], {})
    assert [request.method for request in vendor.requests] == ["GET", "POST", "GET", "PATCH"]
    target = stored[0]["tool_config"]["api_schema"]
    target["headers"] = target["request_headers"]
    assert "R-4711" in call_as_configured(api, target, ARGUMENTS)


def test_the_mcp_snippet_configures_a_client(snippets, api):
    target = json.loads(snippets["mcp"])["mcpServers"]["oktivo"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert '"name":"book"' in call_as_configured(api, target, request)


@pytest.mark.skipif(not TSC.exists(), reason="`make test` installs TypeScript, given npm")
def test_the_typescript_snippet_compiles_and_waits_for_a_slow_tool(
    snippets, api, endpoint, tmp_path
):
    (tool,) = data(api.get("/shared-tools"))
    data(api.patch(f"/shared-tools/{tool['toolId']}", json={"answerAfterMs": 0}))
    endpoint.reply({"reference": "R-4711"}, delay=0.1)
    (tmp_path / "agent.mts").write_text(snippets["typescript"])
    options = ["--strict", "--target", "es2022", "--module", "nodenext"]
    subprocess.run([TSC, *options, "agent.mts"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["node", "agent.mjs"], cwd=tmp_path, text=True)
    assert printed == 'book: Books\nsucceeded {"reference":"R-4711"}\n'
    assert [request.json() for request in endpoint.requests] == [ARGUMENTS]
