"""Who asks, and what they ask about. Only tools made here are ever run, and only on loopback."""

import itertools
import re
from typing import Any

import httpx

from benchmarks.mcp_calls import HEADERS
from benchmarks.wide.install import INTERNAL_SECRET, Server
from benchmarks.work import ARGUMENTS, DESCRIPTION, READ, SCHEMA, WRITE
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import create_key
from oktivo.accounts.authentication import actor_for
from oktivo.accounts.models import User
from oktivo.client import Oktivo
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject, dump_json

_HELD = "ask_first"
_NAME_IN_PATH = re.compile(r"\{(\w+)\}")


class World:
    def __init__(
        self, server: Server, seeded: dict[str, str], endpoint: str, remote_url: str
    ) -> None:
        self.seeded, self.endpoint, self.remote_url = seeded, endpoint, remote_url
        url, self.meter = server.url, server.meter
        self.client = Oktivo(url, seeded["apiKey"])
        self._numbers, self._callers = itertools.count(), itertools.count()
        self.api = _open_api(url, seeded["apiKey"])
        self.member_api = _open_api(url, seeded["memberApiKey"])
        self.site = sign_in(url, seeded["email"], seeded["password"])
        self.member_site = sign_in(url, seeded["memberEmail"], seeded["password"])
        self.customer_id = self.ask("GET", f"/agents/{seeded['agentId']}")["customerUID"]
        self.agent_id = self.add_agent()
        for name, effect in {READ: "read", WRITE: "write"}.items():
            self.add_tool(agentId=self.agent_id, toolName=name, effect=effect)
        self.add_tool(agentId=self.agent_id, toolName=_HELD, requiresConfirmation=True)

    def ask(self, method: str, path: str, body: JsonObject | None = None) -> Any:
        reply = self.api.request(method, path, json=body).raise_for_status().json()
        return reply.get("data", reply)

    def mcp_request(self, path: str, **params: Any) -> httpx.Request:
        message = {
            "jsonrpc": "2.0",
            "id": self.new_name(),
            "method": "tools/call",
            "params": params,
        }
        return self.api.build_request("POST", path, json=message, headers=HEADERS)

    def new_number(self) -> int:
        return next(self._numbers)

    def new_name(self) -> str:
        return f"timed_{self.new_number()}"

    def new_caller(self) -> str:
        """A seeded caller's number, and another each time."""
        return f"+1415{2_000_010 + next(self._callers)}"

    def tool_fields(self, **fields: Any) -> JsonObject:
        described = {"toolDescription": DESCRIPTION, "parameterSchema": SCHEMA, "effect": "read"}
        address = {"baseUrl": self.endpoint, "path": "/fast"}
        return {"toolName": self.new_name(), **described, **address, **fields}

    def agent_fields(self) -> JsonObject:
        return {"name": self.new_name(), "customerUID": self.customer_id}

    def connection_fields(self) -> JsonObject:
        auth = {"type": "bearer", "token": "a-token-for-the-benchmark"}
        return {"name": self.new_name(), "baseUrl": self.endpoint, "auth": auth}

    def add_connectable(self) -> str:
        """A connection that waits for a sign-in."""
        app = {"clientId": "oktivo", "clientSecret": "a-secret-for-the-benchmark"}
        urls = {name: f"{self.remote_url}/{name}" for name in ("authorizeUrl", "tokenUrl")}
        auth = {"type": "oauth2", "grant": "authorization_code", **app, **urls}
        made = self.ask("POST", "/connections", {**self.connection_fields(), "auth": auth})
        return str(made["connectionId"])

    def add_link(self) -> str:
        return str(self.ask("POST", f"/connections/{self.add_connectable()}/connect-link")["url"])

    def server_fields(self) -> JsonObject:
        return {"name": self.new_name(), "url": self.remote_url, "tools": []}

    def add_agent(self) -> str:
        return str(self.ask("POST", "/agents", self.agent_fields())["agentId"])

    def add_customer(self) -> str:
        fields = {"name": self.new_name(), "features": ["dynamic_tools"]}
        return str(self.ask("POST", "/customers", fields)["customerUID"])

    def add_user(self) -> str:
        admin = User.unscoped.get(email=self.seeded["email"])
        return User.unscoped.create(
            id=new_id("usr"),
            organization_id=admin.organization_id,
            email=f"{self.new_name()}@example.com",
            role="editor",
            customer_id=self.customer_id,
        ).id

    def add_tool(self, **fields: Any) -> str:
        route = "/dynamic-tools" if "agentId" in fields else "/shared-tools"
        return str(self.ask("POST", route, self.tool_fields(**fields))["toolId"])

    def add_connection(self) -> str:
        return str(self.ask("POST", "/connections", self.connection_fields())["connectionId"])

    def add_server(self) -> str:
        return str(self.ask("POST", "/mcp-servers", self.server_fields())["serverId"])

    def call(self, name: str = READ, **fields: Any) -> Any:
        body = {"toolName": name, "arguments": ARGUMENTS, **fields}
        return self.ask("POST", f"/agents/{self.agent_id}/invoke", body)

    def add_conversation(self, calls: int) -> str:
        """Gives its last call's id."""
        caller = {"conversationId": self.new_name(), "user": {"id": self.new_name()}}
        return str([self.call(**caller) for _ in range(calls)][-1]["logId"])

    def hold_call(self) -> dict[str, str]:
        held = self.call(_HELD)
        ids = {"log_id": held["logId"], "confirmation_id": held["confirmation"]["id"]}
        return {"agent_id": self.agent_id, **ids}

    def add_key(self, agent_id: str) -> str:
        actor = actor_for(User.unscoped.get(email=self.seeded["email"]))
        return create_key(actor, name="Timed", scopes=[Scope.INVOKE], agent_id=agent_id)[0].id

    def add_draft(self, operations: int = 200, wording: str = DESCRIPTION) -> str:
        sent = {"source": "text", "text": dump_json(self.document(operations, wording)).decode()}
        location = self.site.post("/tools/import/openapi", data=sent).headers["location"]
        return location.rpartition("/")[2]

    def document(self, operations: int, wording: str = DESCRIPTION) -> JsonObject:
        """An OpenAPI document."""
        body = {"content": {"application/json": {"schema": SCHEMA}}}
        paths = {
            f"/fast/{number}": {"post": {"summary": wording, "requestBody": body}}
            for number in range(operations)
        }
        about = {"info": {"title": "Diary"}, "servers": [{"url": self.endpoint}]}
        return {"openapi": "3.0.3", **about, "paths": paths}


def names_in(path: str) -> list[str]:
    return _NAME_IN_PATH.findall(path)


def _open_api(url: str, key: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}", "x-api-secret": INTERNAL_SECRET}
    return httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=120)


def sign_in(url: str, email: str, password: str) -> httpx.Client:
    site = httpx.Client(base_url=url, trust_env=False, timeout=120)
    site.get("/login")
    site.headers["X-CSRFToken"] = site.cookies["csrftoken"]
    site.post("/login", data={"email": email, "password": password})
    site.headers["X-CSRFToken"] = site.cookies["csrftoken"]
    return site
