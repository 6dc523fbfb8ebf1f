"""A secret of every kind is saved, sent and echoed back, and then looked for everywhere."""

import base64
import re
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx

from oktivo.web.api.reference import list_routes
from tests.support.browser import Site as Visitor
from tests.support.endpoint import Answer, Endpoint
from tests.support.mcp_server import Scripted, add_server, answer, says
from tests.support.model import KEY as MODEL_KEY
from tests.support.model import ScriptedModel, call
from tests.support.servers import wait_for
from tests.support.sites import Site
from tests.support.stored_text import expand
from tests.support.tenants import INTERNAL, data
from tests.support.wizard import BASICS, Wizard

KINDS = "bearer header query basic client access named vault user context alert draft verify mcp"
SECRETS = {kind: f"planted-{kind}-7c1f09" for kind in KINDS.split()} | {"model": MODEL_KEY}
SECRETS["basic"] = base64.b64encode(f"ada:{(PASSWORD := SECRETS['basic'])}".encode()).decode()


def planted_in(content):
    content = content if isinstance(content, bytes) else content.encode()
    sought = {**SECRETS, "password": PASSWORD}
    return {kind for kind, secret in sought.items() if secret.encode() in content}


def as_text(received):
    return f"{received.target} {received.headers} {received.body.decode()}"


def echo(received):
    if received.target == "/token":
        return Answer({"access_token": SECRETS["access"]})
    return Answer({"seen": as_text(received)}, status=422 if "refuse" in received.target else 200)


def bearer(kind):
    return {"type": "bearer", "token": SECRETS[kind]}


def header(value):
    return {"headers": [{"key": "X-Note", "value": value}]}


def use_tools(api, agent, url):
    client = {"clientId": "id", "clientSecret": SECRETS["client"], "clientAuth": "body"}
    saved = {"name": "CRM", "origins": [url], "auth": bearer("bearer")}
    tools = [
        {"connectionId": data(api.post("/connections", json=saved))["connectionId"]},
        {"auth": {"type": "api_key", "token": SECRETS["header"], "headerName": "X-Note"}},
        {"auth": {"type": "api_key", "token": SECRETS["query"], "queryName": "note"}},
        {"auth": {"type": "basic", "username": "ada", "password": PASSWORD}},
        {"auth": {"type": "oauth2", "tokenUrl": f"{url}/token", **client}},
        {"auth": {"secrets": {"k": SECRETS["named"]}}, "fixedParams": {"k": "{{secrets.k}}"}},
        header("{{user.creds.calendar}}"),
        header("{{user.auth_token}}") | {"requiresConfirmation": True},
        header("{{user.auth_token}}"),
    ]
    [customer] = data(api.get("/customers"))
    vault = f"/customers/{customer['customerUID']}/users/ada/credentials/calendar"
    data(api.put(vault, json={"value": SECRETS["vault"], "origins": [url]}))
    user = {"id": "ada", "auth_token": SECRETS["user"]}
    for number, fields in enumerate(tools):
        name, path = f"tool_{number}", "/refuse" if number % 2 else ""
        tool = api.add_tool(url, agent, toolName=name, path=path, **fields)
        api.post(f"/shared-tools/{tool['toolId']}/test", json={"agentId": agent, "user": user})
        result = api.invoke(agent, toolName=name, user=user, conversationId="c1")
        if held := result.get("confirmation"):
            api.post(f"/agents/{agent}/confirmations/{held['id']}", json={"decision": "approve"})
    context = {"user": {"auth_token": SECRETS["context"]}}
    data(api.put(f"/agents/{agent}/conversations/c2", json=context))
    api.invoke(agent, toolName=name, conversationId="c2")
    data(api.post(f"/agents/{agent}/versions"))
    unsaved = {"toolName": "new", "toolDescription": "New", "baseUrl": url}
    api.post("/dynamic-tools/verify", json={**unsaved, "auth": bearer("verify")})


def use_the_rest(api, visitor, agent, endpoint, remote, model):
    remote.on["tools/call"] = lambda message: answer(message, says(as_text(remote.requests[-1])))
    add_server(api, remote.url, agent, auth=bearer("mcp"))
    api.invoke(agent)

    model.will(call("tool_0"), "Done.", Answer({"error": {"message": MODEL_KEY}}, status=401))
    for _ in range(2):
        api.post(f"/agents/{agent}/chat", json={"message": "Hello"})

    wizard = Wizard(visitor)
    wizard.post("basics", BASICS)
    wizard.post("endpoint", {"url": endpoint.url})
    wizard.post("settings", {"auth-type": "bearer", "auth-token": SECRETS["draft"]})
    wizard.post("verify", do="test")
    for step in ("settings", "verify"):
        wizard.get(step)

    # A hold that its caller can't answer raises an alert.
    data(api.put("/alerts", json={"url": f"{endpoint.url}/{SECRETS['alert']}"}))
    api.add_tool(endpoint.url, agent, toolName="held", requiresConfirmation=True)
    api.post(f"/agents/{agent}/retell", json={"name": "held"})
    wait_for(lambda: SECRETS["alert"] in endpoint.requests[-1].target)


def read_the_api(api, agent):
    lists = {
        "tool_id": ("/shared-tools", "toolId"),
        "connection_id": ("/connections", "connectionId"),
        "server_id": ("/mcp-servers", "serverId"),
        "customer_id": ("/customers", "customerUID"),
        "log_id": ("/dynamic-tool-logs", "logId"),
    }
    for method, path, operation in list_routes():
        if method == "GET" and operation.caller == "actor":
            name = next((name for name in lists if f"{{{name}}}" in path), None)
            for row in data(api.get(lists[name][0])) if name else [None]:
                api.get(path.format(agent_id=agent, **{name: row[lists[name][1]]} if row else {}))


def read_the_pages(visitor):
    """Every page that links lead to, with each row's detail. Gives their addresses."""
    waiting, seen = ["/", "/logs?type=all", "/logs/export?type=all"], {}
    while waiting:
        address = waiting.pop(0)
        # Filters and periods only show the same rows again.
        page = (urlsplit(address).path, *re.findall(r"\b(?:id|step)=\w+|type=all", address))
        if page not in seen and not address.startswith("/static"):
            seen[page] = address
            text = visitor.get(address, follow_redirects=True).text
            links = re.findall(r'(?:href|hx-get)="(/[^/"#][^"#]*)', text)
            waiting += [link.replace("&amp;", "&") for link in links]
    return "\n".join(seen.values())


@contextmanager
def watching(redis_url):
    """Gives a function that returns every command that Redis has been sent."""
    address = ("127.0.0.1", urlsplit(redis_url).port)
    with socket.create_connection(address) as monitor:
        monitor.sendall(b"MONITOR\r\n")

        def read():
            monitor.sendall(b"QUIT\r\n")
            return b"".join(iter(lambda: monitor.recv(65536), b""))

        yield read


def test_planted_secrets_reach_their_endpoints_and_appear_nowhere_else(tmp_path, redis_url):
    replies = {}

    def keep(response: httpx.Response):
        assert response.status_code != 500, response.url
        where = f"{len(replies)} {response.request.method} {response.url}"
        replies[where] = response.read() + str(response.headers.raw).encode()

    with (
        Site(tmp_path, OKTIVO_REDIS_URL=redis_url) as install,
        Endpoint() as endpoint,
        Scripted() as remote,
        ScriptedModel() as model,
        watching(redis_url) as read_broker,
    ):
        made = install.set_up()
        worker = install.start("worker")
        try:
            serving, api = install.open()
            visitor = Visitor(serving)
            visitor.post("/login", data={"email": made["email"], "password": made["password"]})
            visitor.headers["X-CSRFToken"] = visitor.cookies.get("csrftoken", domain="127.0.0.1")
            api.event_hooks = visitor.event_hooks = {"response": [keep]}
            endpoint.handler = echo
            agent = api.add_agent(model=model.fields(api))
            use_tools(api, agent, endpoint.url)
            use_the_rest(api, visitor, agent, endpoint, remote, model)
        finally:
            worker.process.terminate()
        read_the_api(api, agent)
        pages = read_the_pages(visitor)
        api.get(api.base_url.join("/metrics"), headers=INTERNAL)
        files = {p.name: expand(p.read_bytes()) for p in tmp_path.rglob("*") if p.is_file()}
        places = {**replies, **files, "the broker": read_broker()}
        for_agent_servers = api.get(f"/internal/agent-tools/{agent}", headers=INTERNAL).text

    sent = " ".join(map(as_text, [*endpoint.requests, *remote.requests, *model.requests]))
    assert planted_in(sent) == set(SECRETS)
    assert not planted_in(b"".join(request.body for request in model.requests))
    assert {"bearer", "password", "client", "named"} <= planted_in(for_agent_servers)
    assert all(part in pages for part in ("/logs/log_", "/history", "/settings/alerts"))
    # The endpoint's echo is only in the compressed logs.
    assert b'{"seen":"/' in places["oktivo.sqlite3"] + places["oktivo.sqlite3-wal"]
    assert b"LPUSH" in places["the broker"]
    assert {
        where: found for where, content in places.items() if (found := planted_in(content))
    } == {}
