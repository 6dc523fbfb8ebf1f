"""The manual's examples work, and its links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import subprocess
from itertools import takewhile

import pytest
import yaml
from django.core.management import get_commands, load_command_class

from tests.support.log_rows import add_logs
from tests.support.mcp_server import Scripted, offer
from tests.support.model import call
from tests.support.servers import ROOT
from tests.support.tenants import INTERNAL, Api, data, schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
needs_curl = pytest.mark.skipif(
    not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq"
)
# The fields of a shown reply that differ from call to call.
VARYING = {"durationMs", "createdAt", "actor"}


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    return [text for name, text in fenced if name == language]


def run_shell(script, **env):
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.check_output(command, env={**os.environ, **env}, text=True)


def send(api, block, **names):
    """Sends a `METHOD /path` and its body, with each `:name` filled in."""
    method, path, body = block.split(maxsplit=2)
    path = re.sub(r":(\w+)", lambda found: names[found[1]], path.removeprefix("/api/v1"))
    return api.request(method, path, json=json.loads(body)).raise_for_status().json()


def assert_reads_as(real, shown):
    """It has just the fields and values shown, where `…` ends a text that is shown in part."""
    if isinstance(shown, dict):
        assert real.keys() == shown.keys()
        for name in shown.keys() - VARYING:
            assert_reads_as(real[name], shown[name])
    elif isinstance(shown, str) and shown.endswith("…"):
        assert real.startswith(shown[:-1])
    else:
        assert real == shown


@needs_curl
def test_the_quick_start_runs_a_tool_and_reads_its_log(server, api, endpoint):
    endpoint.reply({"order": {"status": "shipped"}})
    script = "".join(blocks("quick-start.md", "sh"))
    printed = run_shell(script, OKTIVO=server.url, KEY=api.token, SHOP=endpoint.url)
    assert [request.target for request in endpoint.requests] == ["/orders/A7"]
    for shown in ('"type": "function"', '"status": "shipped"', '"Bearer [redacted]"'):
        assert shown in printed


def test_the_sample_tool_saves_without_a_warning(api):
    tool = json.loads(blocks("tools.md", "json")[0])
    assert data(api.post("/shared-tools", json=tool))["warnings"] == []


def test_the_agency_sample_gives_two_customers_one_tool(tenant, api, agent, endpoint):
    connection, tool, bind, customer, copy = (
        block.replace("https://north.example.com", endpoint.url)
        for block in blocks("agencies.md", "http")
    )
    names = {"customerUID": tenant.customer.id, "agentId": agent}

    def fill(block):
        return send(api, re.sub(r'":(\w+)"', lambda name: f'"{names[name[1]]}"', block), **names)

    names["connectionId"] = fill(connection)["data"]["connectionId"]
    names["toolId"] = fill(tool)["data"]["toolId"]
    fill(bind)
    names["customerUID"] = names["nextCustomerUID"] = tenant.add_customer().id
    names["nextConnectionId"] = fill(connection.replace('/api"', '/next"'))["data"]["connectionId"]
    for each in (agent, fill(copy)["data"]["agentId"]):
        api.invoke(each, toolName="list_visits")
    assert [request.target for request in endpoint.requests] == ["/api/visits", "/next/visits"]
    east = fill(customer.replace("https://east.example.com/api", f"{endpoint.url}/east"))
    api.invoke(east["data"]["agentId"], toolName="list_visits")
    assert endpoint.requests[-1].target == "/east/visits"


def test_the_signature_snippet_verifies_a_real_call(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, kind="webhook")
    api.invoke(agent)
    given = {"secret": data(api.get("/signing-secret"))["secret"], "request": endpoint.requests[0]}
    exec(blocks("tools.md", "python")[0], given)
    assert given["call"]["tool"] == "book"


def test_the_vault_takes_the_sample_credential(tenant, api):
    [request] = blocks("credentials.md", "")
    assert send(api, request, customerUID=tenant.customer.id, userId="u1")["success"]


def test_the_apis_sample_replies_are_real(api):
    empty, refusal = map(json.loads, blocks("api.md", "json"))
    assert api.get("/shared-tools").json() == empty
    nameless = {"toolDescription": "Books", "mock": True}
    assert api.post("/shared-tools", json=nameless).json() == refusal


def test_the_sample_call_and_approval_run(api, agent, endpoint):
    request, approval = blocks("calls.md", "")
    endpoint.reply({"booking": 1})
    api.add_tool(endpoint.url, agent, parameterSchema=schema(slot="string"))
    assert_reads_as(send(api, request, agentId=agent), json.loads(blocks("calls.md", "json")[0]))

    api.add_tool(endpoint.url, agent, toolName="pay", requiresConfirmation=True)
    hold = api.invoke(agent, toolName="pay")["confirmation"]
    assert send(api, approval, agentId=agent, id=hold["id"])["outcome"] == "succeeded"


def test_the_sample_type_rules_and_read_back_work_together(api, agent, endpoint):
    properties = json.loads(blocks("speech.md", "json")[0])
    rules, read_back = map(json.loads, blocks("rules.md", "json"))
    texts = {"name": {"type": "string"}, "slot": {"type": "string"}}
    parameters = {"type": "object", "properties": properties | texts}
    api.add_tool(endpoint.url, agent, parameterSchema=parameters, **rules, **read_back)
    saves = {"patient_id": "id", "offered": "slots"}
    api.add_tool(endpoint.url, agent, toolName="verify_caller", method="GET", saveFields=saves)
    endpoint.reply({"id": "P1", "slots": ["S7"]})
    heard = {"conversationId": "call-81", "turn": 1, "user": {"id": "u1"}}
    booking = {"start": "2131-06-11T15:30", "name": "Ada", "slot": "S7"}

    refused = api.invoke(agent, booking, **heard)["result"]
    assert refused["message"] == rules["requires"][0]["otherwise"]
    api.invoke(agent, toolName="verify_caller", **heard)
    line = api.invoke(agent, booking, **heard)["result"]["say"]
    assert re.fullmatch(r"\w+, June 11, 2131, 3:30 PM for Ada. Shall I book it\?", line)


def test_the_sample_start_is_answered_as_shown(api, agent, endpoint):
    route, request, _, shown = blocks("phone-calls.md", "jsonc")[0].split("\n", 3)
    endpoint.reply({"name": "Ada"})
    api.add_tool(endpoint.url, agent, toolName="find_caller", method="GET")
    data(api.patch(f"/agents/{agent}", json={"onStart": ["find_caller"]}))
    started = send(api, f"{route[3:]} {request}", agentId=agent, conversationId="call-81")
    assert_reads_as(started["data"], json.loads(shown) | {"today": "Today is …"})


def test_the_sample_transfer_is_answered_as_shown(api):
    comment, shown = blocks("agents.md", "jsonc")[0].splitlines()
    _, name, arguments = comment.split(maxsplit=2)
    agent = api.add_agent(transfers=[{"name": "Billing", "number": "+14155550123"}])
    assert api.invoke(agent, json.loads(arguments), name)["result"] == json.loads(shown)


def test_the_sample_batch_is_answered_as_shown(api, agent, endpoint):
    request, shown = blocks("agent-stacks.md", "jsonc")[0].partition("\n")[2].split("\n\n")
    endpoint.reply({"status": "shipped"})
    api.add_tool(endpoint.url, agent, toolName="lookup_order", parameterSchema=schema(id="string"))
    reply = api.post(f"/agents/{agent}/tool-calls", json=json.loads(request))
    assert reply.json() == json.loads(shown)


def test_the_mcp_clients_settings_list_the_tools(server, api, agent, endpoint):
    api.add_tool(endpoint.url, agent)
    [text] = blocks("agent-stacks.md", "json")
    text = text.replace("https://oktivo.example.com", server.url).replace("AGENT_ID", agent)
    config = json.loads(text.replace("YOUR_OKTIVO_KEY", api.token))["mcpServers"]["oktivo"]
    with Api(server) as client:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        reply = client.post(config["url"], headers=config["headers"], json=message)
    assert [tool["name"] for tool in reply.json()["result"]["tools"]] == ["book"]


@needs_curl
def test_the_chat_samples_are_real(server, api, model, endpoint):
    agent = api.add_agent(model=model.fields(api))
    settings = {"displayName": "Book a slot", "requiresConfirmation": True}
    api.add_tool(endpoint.url, agent, parameterSchema=schema(slot="string"), **settings)
    api.add_tool(
        endpoint.url, agent, toolName="multiply", parameterSchema=schema(a="number", b="number")
    )

    def chat():
        env = {"OKTIVO_URL": server.url, "OKTIVO_API_KEY": api.token, "AGENT_ID": agent}
        return json.loads(run_shell(blocks("chat.md", "sh")[0], **env))

    reply, confirmation = map(json.loads, blocks("chat.md", "json"))
    model.will("You are booked.", call("book", {"slot": "S7"}))
    assert_reads_as(chat(), reply)
    assert_reads_as(chat()["data"]["confirmation"], confirmation)
    for written in blocks("chat.md", "text")[0].split("\n\n"):
        model.will(written)
        chat()
    assert [request.json() for request in endpoint.requests] == [{"a": 15, "b": 20}] * 2


@needs_curl
def test_the_sample_mcp_server_is_registered(server, api, agent):
    with Scripted() as remote:
        remote.tools.append(offer("diary.findSlots"))
        script = blocks("mcp-servers.md", "sh")[0].replace("https://mcp.example.com", remote.url)
        script = script.replace("agt_…", agent).replace("…", "the-diarys-token")
        run_shell(script, OKTIVO_URL=server.url, OKTIVO_API_KEY=api.token)
    tools = data(api.get(f"/agents/{agent}/tools", params={"format": "anthropic"}))
    assert {tool["name"] for tool in tools} == {"book", "diary_find_slots"}


def test_the_sample_curl_command_gives_the_tool_described(api):
    command = {"curl": blocks("importing.md", "bash")[0]}
    tool = data(api.post("/dynamic-tools/import/curl", json=command))["tool"]
    assert (tool["method"], tool["toolName"]) == ("POST", "create_tables_bookings")
    assert tool["auth"]["token"] == "sk_test_123"
    assert list(tool["parameterSchema"]["properties"]) == ["guest"]


def test_the_importers_run_from_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openapi.yaml").write_text(
        "{openapi: 3.1.0, servers: [{url: 'https://api.example.com'}],"
        " paths: {/tables: {get: {operationId: listTables}}}}"
    )
    exec(blocks("importing.md", "python")[0], names := {})
    assert (names["name"], names["value"]) == ("table_id", "42")
    assert "list_tables" in capsys.readouterr().out


def test_the_log_search_loop_reads_every_page(server, tenant, api, agent):
    wanted = add_logs(tenant, agent, 101, agent_name="Lovelace")
    add_logs(tenant, agent)
    with Api(server, api.token) as http:
        http.base_url = server.url
        exec(blocks("logs.md", "python")[0], names := {"http": http})
    assert sorted(log["logId"] for log in names["calls"]) == sorted(wanted)


def test_the_sample_check_and_revision_are_real(api, agent, endpoint):
    check, revision = map(json.loads, blocks("safe-changes.md", "json"))
    fields = {"method": "GET", "path": "/a", "parameterSchema": schema("id", id="string")}
    route = f"/shared-tools/{api.add_tool(endpoint.url, agent, **fields)['toolId']}"
    api.invoke(agent, {"id": "A7"})
    found = data(api.post(f"{route}/check", json=check))
    assert (len(found["changed"]), len(found["missingFields"])) == (1, 1)
    data(api.patch(route, json={"path": "/b"}))
    assert_reads_as(data(api.get(f"{route}/revisions"))[0], revision)


def test_every_command_in_a_snippet_exists_and_takes_its_options():
    text = "".join(page.read_text() for page in PAGES)
    lines = re.findall(r"^(?:\$ |\w+=\S+ |docker compose exec \w+ )?oktivo ([^=].*)", text, re.M)
    targets = re.findall(r"^make (\w+)", text, re.M)
    assert lines
    assert targets
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        command = load_command_class(get_commands()[name], name)
        own = takewhile(lambda word: word != ">", arguments)
        command.create_parser("oktivo", name).parse_args(list(own))
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


def test_the_table_of_settings_has_each_one_that_is_read():
    listed = re.findall(r"^\| `OKTIVO_(\w+)`", (ROOT / "docs/deployment.md").read_text(), re.M)
    source = "".join(path.read_text() for path in (ROOT / "oktivo").rglob("*.py"))
    assert set(listed) == set(re.findall(r'\bread_\w+\(\s*"([A-Z_]+)"', source))


def test_the_sample_scrape_settings_open_the_metrics(server):
    [job] = yaml.safe_load(blocks("deployment.md", "yaml")[0])["scrape_configs"]
    # Prometheus's defaults.
    path, scheme = job.get("metrics_path", "/metrics"), job["authorization"].get("type", "Bearer")
    with Api(server) as client:
        headers = {"Authorization": f"{scheme} {INTERNAL['x-api-secret']}"}
        assert "oktivo_database_up 1" in client.get(server.url + path, headers=headers).text


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ]
    assert len(links) > len(PAGES)
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), (page.name, name)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (page.name, name, anchor)
