"""Makes `release.json`: the rows that the release, commit db712f9, stores when it is used.

It runs as a test in a checkout of that commit, with that commit's helpers, on SQLite:

    git worktree add /tmp/release db712f9 && cp tests/system/upgrade/record.py /tmp/release/tests
    export RECORD_TO=$PWD/tests/system/upgrade/release.json OKTIVO_SECRET_KEY=for-tests-only
    export OKTIVO_ENCRYPTION_KEYS=Zm9yLXRlc3RzLW9ubHktZm9yLXRlc3RzLW9ubHktLS0=
    cd /tmp/release && python -m pytest tests/record.py
"""

import json
import os
import socket
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pytest
from django.conf import settings
from django.db import connection

from oktivo.jobs.models import UNFINISHED, Job
from tests.browser import Site
from tests.chat.model import ScriptedModel, call
from tests.endpoint import Endpoint
from tests.remote_mcp.scripted import Scripted, add_server
from tests.servers import wait_for
from tests.tenants import INTERNAL, PASSWORD, data, schema

# `migrate` fills these by itself.
DJANGOS_OWN = ("django_migrations", "django_content_type", "auth_permission")
# Fixed, since an origin is part of encrypted values and of digests.
PORTS = {"endpoint": 18471, "model": 18472, "remote": 18473}


def listen(kind, name):
    """The release's endpoints take no port."""
    with patch(
        "socket.create_server", return_value=socket.create_server(("127.0.0.1", PORTS[name]))
    ):
        return kind()


@pytest.fixture
def endpoint():
    with listen(Endpoint, "endpoint") as running:
        yield running


@pytest.fixture
def model():
    with listen(ScriptedModel, "model") as running:
        yield running


def add_tools(tenant, front, hill_desk, url):
    api, hill = tenant.api, data(tenant.api.get(f"/agents/{hill_desk}"))["customerUID"]
    auth = {"type": "bearer", "token": "diary-token"}
    diary = data(api.post("/connections", json={"name": "Diary", "origins": [url], "auth": auth}))
    read = {"method": "GET"}
    shared = {
        "find": {
            **read,
            "path": "/patients",
            "connectionId": diary["connectionId"],
            "saveFields": {"patient": "id"},
        },
        "book": {
            "path": "/v1/visits",
            "parameterSchema": schema("slot", slot="string"),
            "auth": {"type": "basic", "username": "clinic", "password": "book-password"},
            "repeatWindowMs": 600_000,
        },
        "refund": {
            "path": "/refunds",
            "parameterSchema": schema("amount", amount="number"),
            "requiresConfirmation": True,
            "maxCallsPerConversation": 3,
        },
        "chart": {
            **read,
            "path": "/charts/{{saved.patient}}/{{branch}}",
            "headers": [{"key": "X-Clinic-Key", "value": "sk_live_9f8e7d6c5b4a39281706"}],
        },
        "calendar": {
            **read,
            "headers": [{"key": "X-Calendar", "value": "{{user.creds.calendar}}"}],
        },
        "notify": {"kind": "webhook", "path": "/hooks"},
        "retired": read,
    }
    tools = {name: api.add_tool(url, front, toolName=name, **f) for name, f in shared.items()}
    data(api.post(f"/agents/{hill_desk}/linked-tools", json={"toolId": tools["find"]["toolId"]}))
    own = {"type": "api_key", "token": "hill-token"}
    tools["hours"] = tenant.key(customer_id=hill).add_tool(
        url, agentId=hill_desk, toolName="hours", auth=own, **read
    )
    return {name: tool["toolId"] for name, tool in tools.items()}


def make_calls(api, agent, endpoint, model):
    def invoke(name, arguments=None, conversation="c1", **fields):
        return api.invoke(agent, arguments, name, conversationId=conversation, **fields)

    endpoint.reply({"id": "P-7"})
    data(api.put(f"/agents/{agent}/conversations/c1", json={"variables": {"branch": "north"}}))
    calls = {
        "found": invoke("find"),
        "chart": invoke("chart"),
        "booked": invoke("book", {"slot": "9:00"}, callId="call-1"),
        "repeat": invoke("book", {"slot": "9:00"}, callId="call-2"),
        "refused": invoke("book"),
        "transfer": invoke("transfer_call", {"target": "Desk"}),
        "held": invoke("refund", {"amount": 12.5}, "c2"),
        "remote": invoke("reserve", {"slot": "9:00"}, "c3"),
    }
    model.will(call("find"), "I have found you.")
    data(api.post(f"/agents/{agent}/chat", json={"message": "I am Ada", "conversationId": "chat"}))
    endpoint.reply(drop=True)
    calls["unknown"] = invoke("book", {"slot": "10:00"}, "c4")
    key = endpoint.requests[-1].headers["Idempotency-Key"]
    endpoint.reply(status=500)
    calls["failed"] = invoke("retired")
    return calls, key


def read_tables():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            columns = [column[0] for column in cursor.description]
            if rows := [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]:
                yield table, rows


def test_record(server, tenant, api, endpoint, model):
    hill = tenant.add_customer()
    editor = tenant.add_user("editor", hill)
    front = api.add_agent(
        customerUID=tenant.customer.id,
        model=model.fields(api),
        transfers=[{"name": "Desk", "number": "+14155550100"}],
    )
    hill_desk = api.add_agent(name="Hill desk", customerUID=hill.id)
    tools = add_tools(tenant, front, hill_desk, endpoint.url)
    with listen(Scripted, "remote") as remote:
        remote.tools[0]["name"] = "reserve"
        add_server(api, remote.url, front, tools=["reserve"])
        data(api.post(f"/agents/{front}/versions"))
        data(api.patch(f"/shared-tools/{tools['book']}", json={"path": "/v2/visits"}))
        data(api.patch(f"/shared-tools/{tools['chart']}", json={"displayName": "Open the chart"}))
        calls, idempotency_key = make_calls(api, front, endpoint, model)
    data(api.delete(f"/shared-tools/{tools['retired']}"))
    data(api.post(f"/agents/{hill_desk}/versions"))
    data(api.patch(f"/agents/{hill_desk}", json={"liveVersion": 1}))
    data(api.patch(f"/dynamic-tools/{tools['hours']}", json={"path": "/unpublished"}))
    vault = f"/customers/{tenant.customer.id}/users/ada/credentials/calendar"
    data(api.put(vault, json={"value": "adas-token", "origins": [endpoint.url]}))
    data(api.put(f"/agents/{front}/runners/calendar", json={"state": {"day": 3}}))
    report = {"toolId": tools["find"], "agentId": hill_desk, "success": True}
    data(api.post("/internal/dynamic-tool-logs", json=report, headers=INTERNAL))
    data(api.put("/alerts", json={"email": "ops@example.com"}))

    drafts = {}
    with Site(server, tenant.admin) as site:
        for name in ("book", "chart"):
            drafts[name] = site.get(f"/tools/edit/client?id={tools[name]}").headers["location"]
            typed = {"toolDescription": "Half rewritten", "edited": "toolDescription"}
            assert site.post(drafts[name], data={**typed, "autosave": "1"}).is_success

    facts = {
        "key": api.token,
        "readKey": tenant.key(["logs:read"]).token,
        "admin": tenant.admin.email,
        "editor": editor.email,
        "password": PASSWORD,
        "signingSecret": data(api.get("/signing-secret"))["secret"],
        "agents": {"front": front, "hill": hill_desk},
        "tools": tools,
        "calls": calls,
        "idempotencyKey": idempotency_key,
        "drafts": drafts,
    }
    # What the release answered, which later code must still answer.
    paths = ["/agents", "/customers", "/connections", "/shared-tools", "/mcp-servers", "/alerts"]
    paths += ["/dynamic-tool-logs", f"/dynamic-tools/{tools['hours']}"]
    paths += [f"/shared-tools/{tools['book']}/revisions", f"/agents/{front}/runners"]
    paths += [f"/agents/{a}/{part}" for a in (front, hill_desk) for part in ("versions", "tools")]
    answers = {path: data(api.get(path)) for path in paths}
    wait_for(lambda: not Job.unscoped.filter(state__in=UNFINISHED).exists())
    Job.unscoped.exclude(period=None).delete()
    tables = dict(read_tables())
    recorded = {
        "recordedAt": datetime.now(UTC).isoformat(),
        "secretKey": settings.SECRET_KEY,
        "encryptionKey": settings.ENCRYPTION_KEYS[0],
        "ports": PORTS,
        "migrations": [[row["app"], row["name"]] for row in tables["django_migrations"]],
        "facts": facts,
        "answers": answers,
        "tables": {name: rows for name, rows in tables.items() if name not in DJANGOS_OWN},
    }
    Path(os.environ["RECORD_TO"]).write_text(as_lines(recorded) + "\n")


def as_lines(value, depth=3):
    """JSON with a line for each row."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, default=lambda moment: moment.isoformat(" "))
    if isinstance(value, list):
        return "[\n" + ",\n".join(as_lines(item, 0) for item in value) + "\n]"
    pairs = (f"{json.dumps(name)}: {as_lines(item, depth - 1)}" for name, item in value.items())
    return "{\n" + ",\n".join(pairs) + "\n}"
