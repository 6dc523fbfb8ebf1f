"""A key in a tool's path, body or fixed parameters is as secret as one in a header."""

import pytest

from oktivo.core.credential_detection import extract_embedded
from tests.support.mcp_server import Scripted, add_server, tool_path
from tests.support.servers import wait_for
from tests.support.stored_text import rows_as_text
from tests.support.tenants import data
from tests.support.tools import add_connection, bearer, edit, freeze, restore, route
from tests.support.wizard import Wizard
from tools_app.models import Revision

KEY = "q7Lm2xTz9wB4nR8cV1kY6dHs"


def shown(api, tool):
    paths = (route(tool), f"{route(tool)}/revisions", "/dynamic-tool-logs")
    return "".join(api.get(path).text for path in paths)


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"path": f"/bot123:{KEY}/sendMessage"}, f"/bot123:{KEY}/sendMessage"),
        ({"path": f"/api/webhooks/81/{KEY}?wait=true"}, f"/api/webhooks/81/{KEY}?wait=true"),
        ({"fixedParams": {"login": {"clinicKey": KEY}}}, f'{{"login":{{"clinicKey":"{KEY}"}}}}'),
        ({"kind": "webhook", "fixedParams": {"api_key": KEY}}, f'"api_key":"{KEY}"'),
        ({"bodyTemplate": f'{{"secret": "{KEY}\\/+"}}'}, f'{{"secret":"{KEY}/+"}}'),
        ({"bodyType": "form", "bodyTemplate": f"a=1\ntoken={KEY}%2B"}, f"a=1&token={KEY}%2B"),
        ({"bodyType": "raw", "bodyTemplate": f"<w:Password>{KEY}</w:Password>"}, f">{KEY}</w:"),
    ],
)
def test_it_is_encrypted_and_sent_as_written(api, agent, endpoint, fields, sent):
    tool = api.add_tool(endpoint.url, agent, auth=bearer(), **fields)
    edit(api, tool, **data(api.get(route(tool))))
    api.invoke(agent)
    [request] = endpoint.requests
    assert sent in request.target + request.body.decode()
    assert request.headers["Authorization"].startswith("Bearer ")
    assert KEY not in shown(api, tool)


@pytest.mark.parametrize(
    ("base_url", "path", "is_key"),
    [
        (f"https://hooks.slack.com/services/T024BE7LD/B024BE7LH/{KEY}", "", True),
        ("https://hooks.slack.com", f"/services/T024BE7LD/B024BE7LH/{KEY}", True),
        ("https://hook.eu1.make.com", f"/{KEY}", True),
        ("https://maker.ifttt.com/trigger/booked/with/key", KEY, True),
        ("https://n8n.example.com", f"/webhook/{KEY}", True),
        ("https://api.example.com", f"/calendars/{KEY}/events", False),
        ("https://api.example.com", f"/v1/webhooks/{KEY}", False),
        ("https://hooks.example.com", "/webhook/book-an-appointment-now", False),
    ],
)
def test_a_key_in_a_path_is_told_from_an_id(base_url, path, is_key):
    _, secrets = extract_embedded({"kind": "request", "baseUrl": base_url, "path": path})
    assert list(secrets.values()) == [KEY] * is_key


def test_beside_a_connection_it_is_refused_with_advice(api, endpoint):
    connection = add_connection(api, endpoint.url)
    tool = api.add_tool(endpoint.url, connectionId=connection)
    refused = api.patch(route(tool), json={"fixedParams": {"api_key": KEY}})
    assert (refused.status_code, "named secret" in refused.text) == (400, True)
    assert KEY not in refused.text + shown(api, tool)


def test_marking_a_value_secret_never_detaches_a_connection(site, api, endpoint):
    connection_id = add_connection(api, endpoint.url)
    tool = api.add_tool(endpoint.url, connectionId=connection_id)
    wizard = Wizard(site, f"/tools/edit/client?id={tool['toolId']}")
    row = {"headers_key": "X-Branch", "headers_value": "rosebud", "headers_enabled": "secret"}
    wizard.post("endpoint", row)
    wizard.post("verify", do="save:untested")
    assert "Add it to the connection" in wizard.get("verify").text
    assert data(api.get(route(tool)))["connectionId"] == connection_id
    assert "rosebud" not in shown(api, tool)


def test_a_value_that_is_made_secret_leaves_the_earlier_logs(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent, headers=[{"key": "X-Branch", "value": "rosebud"}])
    assert "rosebud" in str(api.log(api.invoke(agent)))
    headers = [{"key": "X-Branch", "value": "{{secrets.branch}}"}]
    edit(api, tool, headers=headers, auth={"secrets": {"branch": "rosebud"}})
    wait_for(lambda: "rosebud" not in shown(api, tool))


def stored_revisions(tenant):
    return str(rows_as_text(Revision.unscoped.filter(tool__organization=tenant.organization)))


@pytest.mark.parametrize("auth", [{}, bearer()])
@pytest.mark.parametrize(
    "place",
    [
        lambda text: {"headers": [{"key": "X-Branch", "value": text}]},
        lambda text: {"path": f"/{text}/visits?branch={text}"},
        lambda text: {"bodyTemplate": f'{{"rosebuds":1,"branch":"{text}"}}'},
        lambda text: {"bodyType": "form", "bodyTemplate": f"a=1&branch={text}"},
        lambda text: {"fixedParams": {"at": [{"branch": text}]}},
    ],
)
def test_a_value_that_is_made_secret_leaves_older_revisions_which_send_what_they_did(
    tenant, api, agent, endpoint, place, auth
):
    def send():
        assert api.invoke(agent)["success"]
        request = endpoint.requests.pop()
        return request.target, request.body, request.headers.get("X-Branch")

    tool = api.add_tool(endpoint.url, agent, auth=auth, effect="read", **place("rosebud"))
    freeze(api, agent)
    sent = send()
    edit(api, tool, auth={"secrets": {"branch": "rosebud"}}, **place("{{secrets.branch}}"))
    assert "rosebud" not in stored_revisions(tenant).replace("rosebuds", "")
    assert send() == sent
    data(restore(api, tool, revision=1))
    freeze(api, agent)
    assert send() == sent


@pytest.mark.parametrize(
    ("rest", "key"),
    [
        (f"/api/mcp/s/{KEY}/mcp", KEY),
        ("/u/7c9e6679-7425-40de-944b-e07fc1f90ae7/mcp", "e07fc1f90ae7"),
        (f"/mcp?instance={KEY}&profile=front-desk-appointments", KEY),
    ],
)
def test_a_key_in_an_mcp_servers_url_is_encrypted(tenant, api, agent, rest, key):
    with Scripted() as remote:
        server = add_server(api, remote.url + rest, agent)
        data(api.patch(f"/mcp-servers/{server['serverId']}", json={"name": "Renamed"}))
        log = api.log(api.invoke(agent, {"slot": "S7"}))
        assert remote.got("tools/call")[0].target == rest
    assert key not in f"{server}{log}{stored_revisions(tenant)}"


def test_an_mcp_tools_fixed_key_must_be_one_of_its_servers_secrets(api, agent):
    with Scripted() as remote:
        path = tool_path(add_server(api, remote.url, agent, auth={"secrets": {"k": KEY}}))
        refused = api.patch(path, json={"fixedParams": {"api_key": KEY}})
        assert (refused.status_code, "server's named secrets" in refused.text) == (400, True)
        data(api.patch(path, json={"fixedParams": {"api_key": "{{secrets.k}}"}}))
        api.invoke(agent, {"slot": "S7"})
        assert remote.got("tools/call")[0].json()["params"]["arguments"]["api_key"] == KEY


def test_a_local_tool_takes_no_key(api):
    tool = {"toolName": "open", "toolDescription": "Opens", "kind": "local"}
    refused = api.post("/shared-tools", json=tool | {"fixedParams": {"login": {"apiKey": KEY}}})
    assert (refused.status_code, "login holds a credential" in refused.text) == (400, True)
