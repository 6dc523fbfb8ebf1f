import json
import re

import pytest
import yaml

from oktivo.accounts.access import Scope
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from tests.support.importers import DATA, comparable, needs_data
from tests.support.openapi_files import document
from tests.support.tenants import data
from tools_app.actions.imports import import_tools
from tools_app.selectors import list_shared_tools

CURL, OPENAPI = "/dynamic-tools/import/curl", "/shared-tools/import/openapi"
# What the sender adds where a request doesn't name its own.
OURS = ("user-agent", "accept", "idempotency-key")


def refusal(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["message"]


@needs_data
def test_every_recorded_command_when_posted_and_invoked_sends_what_curl_sent(api, agent, endpoint):
    def aim(url):
        return re.sub(r"^\w+://[^/?]+", endpoint.url, url)

    cases = [json.loads(line) for line in (DATA / "curl.jsonl").read_text().splitlines()]
    # All are saved before any is run, so that the agent's tools are loaded once.
    for number, case in enumerate(cases):
        tool = data(api.post(CURL, json={"curl": case["command"]}))["tool"]
        tool |= {"toolName": f"command_{number}", "baseUrl": aim(tool["baseUrl"]), "agentId": agent}
        data(api.post("/dynamic-tools", json=tool))
    for number, case in enumerate(cases):
        assert api.invoke(agent, toolName=f"command_{number}")["success"], case["id"]
        got, wanted = endpoint.requests[number], case["expect"]
        unnamed = {*OURS} - {header.lower() for header, _ in wanted["headers"]}
        headers = [
            (header, value.encode("latin-1").decode())
            for header, value in got.headers.items()
            if header.lower() not in unnamed
        ]
        assert comparable(got.method, endpoint.url + got.target, headers, got.body.decode()) == (
            comparable(wanted["method"], aim(wanted["url"]), wanted["headers"], wanted["body"])
        ), case["id"]


def test_a_pasted_idempotency_key_gives_way_to_one_for_each_write(api, agent, endpoint):
    command = f"curl {endpoint.url}/book -H 'idempotency-key: sample' -d slot=S7"
    imported = data(api.post(CURL, json={"curl": command}))
    assert "Dropped the Idempotency-Key" in imported["warnings"][0]
    data(api.post("/dynamic-tools", json={**imported["tool"], "agentId": agent}))
    logs = [api.invoke(agent, toolName=imported["tool"]["toolName"])["logId"] for _ in range(2)]
    assert [sent.headers["Idempotency-Key"] for sent in endpoint.requests] == logs


@needs_data
def test_every_importable_operation_of_the_recorded_documents_can_be_posted(tenant, api):
    saved = 0
    for number, entry in enumerate(json.loads((DATA / "openapi/index.json").read_text())):
        text = (DATA / "openapi" / entry["file"]).read_text()
        body = {"document": text, "baseUrl": "https://api.example.com"}
        tools = data(api.post(OPENAPI, json=body))["tools"]
        assert len(tools) >= entry["importable_operations"], entry["file"]
        named = [{**tool, "toolName": f"d{number}_{n}"} for n, tool in enumerate(tools)]
        *others, largest = sorted(named, key=lambda tool: len(str(tool)))
        data(api.post("/shared-tools", json=largest), 201)
        # The rest pass the checks of a post, and are saved together.
        import_tools(tenant.actor, title="Recorded", tools=dict(enumerate(others)))
        saved += len(tools)
    assert list_shared_tools(tenant.actor).count() == saved


def test_a_tool_saved_by_an_import_is_like_one_that_was_posted(tenant, api, endpoint):
    tool = data(api.post(OPENAPI, json={"document": document(endpoint.url)}))["tools"][2]
    connection = {"name": "Shop", "auth": {"type": "bearer", "token": "t0ken"}}
    [saved] = import_tools(tenant.actor, title="Shop", tools={"0": tool}, connection=connection)
    imported = data(api.get(f"/shared-tools/{saved.id}"))
    data(api.delete(f"/shared-tools/{saved.id}"))
    posted = data(api.post("/shared-tools", json={**tool, "connectionId": saved.connection_id}))
    differing = {name for name in posted if posted[name] != imported[name]}
    assert differing <= {"toolId", "userId", "createdAt", "updatedAt"}


def test_a_document_is_the_same_as_text_as_an_object_or_by_url_and_saves_nothing(api, endpoint):
    shop = document("/v1")
    endpoint.reply(body=yaml.safe_dump(shop, sort_keys=False))
    fetched = data(api.post(OPENAPI, json={"url": f"{endpoint.url}/my api.yaml#top"}), 200)
    assert endpoint.requests[0].target == "/my%20api.yaml"
    for sent in (shop, json.dumps(shop) + " " * 2_000_000):
        assert data(api.post(OPENAPI, json={"document": sent, "baseUrl": endpoint.url})) == fetched
    assert [tool["baseUrl"] for tool in fetched["tools"]] == [f"{endpoint.url}/v1"] * 3
    assert [each["operation"] for each in fetched["skipped"]] == ["HEAD /orders"]
    assert fetched["connection"]["auth"] == {"type": "api_key", "headerName": "X-Shop-Key"}
    assert api.post(OPENAPI, json={"url": endpoint.url}).headers["content-type"].endswith("/json")
    assert data(api.get("/shared-tools")) == []


def test_a_long_command_is_imported_like_a_short_one(api):
    note = "a" * 50_000
    reply = api.post(CURL, json={"curl": f"curl https://api.example.com -d note={note}"})
    assert note in data(reply, 200)["tool"]["bodyTemplate"]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        (CURL, {}, "curl is required"),
        (CURL, {"curl": "curl 'https://api.example.com"}, "Unbalanced quote"),
        (OPENAPI, {}, "either document or url"),
        (OPENAPI, {"document": "a: 1", "url": "https://api.example.com"}, "either document or url"),
        (OPENAPI, {"document": [1]}, "document: Send"),
        (OPENAPI, {"document": {"name": "shop"}}, "isn't an OpenAPI document"),
        (OPENAPI, {"url": "shop.json"}, "url: Enter a full URL"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, route, body, cause):
    assert cause in refusal(api.post(route, json=body))


def test_a_url_passes_the_guard_and_is_never_followed_elsewhere(api, endpoint):
    # The same endpoint, under a spelling that the operator hasn't allowed.
    barred = f"http://[::ffff:127.0.0.1]:{endpoint.port}"
    assert "private or reserved" in refusal(api.post(OPENAPI, json={"url": barred}))
    assert not endpoint.requests
    endpoint.reply(status=302, headers={"Location": f"{endpoint.url}/other"})
    assert "redirects" in refusal(api.post(OPENAPI, json={"url": endpoint.url}))
    assert len(endpoint.requests) == 1


def test_an_oversized_document_is_a_413_sent_or_fetched(api, endpoint):
    text = " " * (MAX_DOCUMENT_BYTES + 1)
    endpoint.reply(body=text)
    for body in ({"document": text}, {"url": endpoint.url}):
        assert "20 MB" in refusal(api.post(OPENAPI, json=body), 413)


def test_importing_needs_the_right_to_write_tools(tenant):
    reader = tenant.key([Scope.TOOLS_READ])
    assert [reader.post(route, json={}).status_code for route in (CURL, OPENAPI)] == [403, 403]
