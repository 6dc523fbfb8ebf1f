"""Oktivo's routes as methods. Nothing is sent twice: a retry is the caller's to decide."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic.alias_generators import to_camel

from oktivo.client.functions import LocalFunction, output_of, to_json_value
from oktivo.client.replies import CallResult, ChatReply, JsonObject, OktivoError


class Oktivo:
    """Fields may be given in snake_case or camelCase. Objects inside them go as they are."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 300
    ) -> None:
        """`url` and `api_key` default to OKTIVO_URL and OKTIVO_API_KEY."""
        url = url or os.environ.get("OKTIVO_URL") or "http://127.0.0.1:8000"
        if not (api_key := (api_key or os.environ.get("OKTIVO_API_KEY", "")).strip()):
            raise OktivoError("Pass api_key, or set OKTIVO_API_KEY", 401)
        self._http = httpx.Client(
            base_url=url.strip().rstrip("/").removesuffix("/api/v1") + "/api/v1",
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Calls any route below /api/v1, and returns its `data`."""
        reply = self._send(method, path, body, query)
        return reply.get("data", reply)

    def list_agents(self) -> list[JsonObject]:
        return self._list("/agents")

    def get_agent(self, agent_id: str) -> JsonObject:
        return self._object("GET", _path("agents", agent_id))

    def create_agent(self, name: str, **fields: Any) -> JsonObject:
        return self._object("POST", "/agents", name=name, **fields)

    def update_agent(self, agent_id: str, **changes: Any) -> JsonObject:
        return self._object("PATCH", _path("agents", agent_id), **changes)

    def delete_agent(self, agent_id: str) -> None:
        self.request("DELETE", _path("agents", agent_id))

    def create_connection(self, name: str, **fields: Any) -> JsonObject:
        return self._object("POST", "/connections", name=name, **fields)

    def list_shared_tools(self) -> list[JsonObject]:
        return self._list("/shared-tools")

    def get_tool(self, tool_id: str) -> JsonObject:
        return self._object("GET", _tool_path(tool_id))

    def create_tool(self, **fields: Any) -> JsonObject:
        """A shared tool or, given `agent_id`, that agent's own."""
        route = "/dynamic-tools" if "agentId" in _camel(fields) else "/shared-tools"
        return self._object("POST", route, **fields)

    def update_tool(self, tool_id: str, **changes: Any) -> JsonObject:
        return self._object("PATCH", _tool_path(tool_id), **changes)

    def delete_tool(self, tool_id: str) -> None:
        self.request("DELETE", _tool_path(tool_id))

    def link_tool(self, agent_id: str, tool_id: str) -> None:
        self.request("POST", _path("agents", agent_id, "linked-tools"), {"toolId": tool_id})

    def unlink_tool(self, agent_id: str, tool_id: str) -> None:
        self.request("DELETE", _path("agents", agent_id, "linked-tools", tool_id))

    def export_config(self) -> JsonObject:
        """Customers, connections, MCP servers, tools and agents, without ids or secrets."""
        return self._object("GET", "/config")

    def apply_config(
        self, config: Mapping[str, Any], *, dry_run: bool = False, prune: bool = False
    ) -> JsonObject:
        """All or nothing. Returns the `changes` and `warnings`."""
        return self._object("POST", "/config/apply", config=config, dry_run=dry_run, prune=prune)

    def list_tools(self, agent_id: str, format: str | None = None) -> list[JsonObject]:
        """The agent's tools as a model is told of them, in a provider's format if one is named."""
        return list(self.request("GET", _path("agents", agent_id, "tools"), format=format))

    def invoke(
        self, agent_id: str, tool_name: str, arguments: Any = None, **fields: Any
    ) -> CallResult:
        """Runs a tool. A failed call returns a result too, and raises nothing."""
        path = _path("agents", agent_id, "invoke")
        reply = self._object("POST", path, tool_name=tool_name, arguments=arguments, **fields)
        return CallResult.model_validate(reply)

    def decide(self, agent_id: str, confirmation_id: str, *, approve: bool) -> CallResult:
        path = _path("agents", agent_id, "confirmations", confirmation_id)
        reply = self._object("POST", path, decision="approve" if approve else "decline")
        return CallResult.model_validate(reply)

    def chat(self, agent_id: str, message: str | None = None, **fields: Any) -> ChatReply:
        reply = self._object("POST", _path("agents", agent_id, "chat"), message=message, **fields)
        return ChatReply.model_validate(reply)

    def stream(
        self, agent_id: str, message: str | None = None, **fields: Any
    ) -> Iterator[JsonObject]:
        """The turn's events, up to `done`. Each has a `type`."""
        body = _camel({**fields, "message": message, "stream": True})
        path = _path("agents", agent_id, "chat")
        with self._reaching(), self._http.stream("POST", path, json=body) as response:
            if not response.is_success:
                response.read()
                _read(response)
            # Not `iter_lines`, which also splits at separators that JSON text may hold.
            unread = b""
            for chunk in response.iter_bytes():
                *lines, unread = (unread + chunk).split(b"\n")
                for event in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
                    yield event
                    if event["type"] == "done":
                        return
        raise OktivoError("The stream ended before the turn did")

    def run(
        self,
        agent_id: str,
        message: str,
        functions: Iterable[Callable[..., Any]] = (),
        *,
        approve: Callable[[JsonObject], bool] | None = None,
        max_steps: int = 50,
        **fields: Any,
    ) -> ChatReply:
        """Chats until the model has its answer, running `functions` as it calls them.

        With no `approve`, a held call ends the run, and is the reply's `confirmation`.
        """
        local = {each.name: each for each in map(LocalFunction, functions)}
        fields = _camel(fields)
        fields["availableToolDetails"] = [each.describe() for each in local.values()]
        reply, steps = self.chat(agent_id, message, **fields), 0
        while reply.tool_calls or (reply.confirmation and approve):
            fields["conversationId"], steps = reply.conversation_id, steps + 1
            if steps > max_steps:
                problem = f"The model was still calling tools after {max_steps} steps"
                raise OktivoError(problem, 502, conversation_id=reply.conversation_id)
            if reply.tool_calls:
                outputs = [
                    {
                        "id": call.id,
                        "output": output_of(local.get(call.name, _lack), call.arguments),
                    }
                    for call in reply.tool_calls
                ]
                reply = self.chat(agent_id, toolOutputs=outputs, **fields)
            elif (hold := reply.confirmation) and approve:
                reply = self.chat(
                    agent_id, hold["confirm" if approve(hold) else "decline"], **fields
                )
        return reply

    def list_runners(self, agent_id: str) -> list[JsonObject]:
        return list(self.request("GET", _path("agents", agent_id, "runners")))

    def report_runner(self, agent_id: str, name: str, **fields: Any) -> JsonObject:
        return self._object("PUT", _path("agents", agent_id, "runners", name), **fields)

    def command_runner(self, agent_id: str, name: str, command: str) -> None:
        path = _path("agents", agent_id, "runners", name, "command")
        self.request("POST", path, {"command": command})

    def _object(self, method: str, path: str, /, **fields: Any) -> JsonObject:
        return dict(self.request(method, path, _camel(fields) or None))

    def _list(self, path: str) -> list[JsonObject]:
        page = self._send("GET", path, None, {})
        found = list(page["data"])
        while page.get("next"):
            page = self._send("GET", path, None, {"after": page["next"]})
            found += page["data"]
        return found

    def _send(self, method: str, path: str, body: Any, query: JsonObject) -> JsonObject:
        params = {name: value for name, value in _camel(query).items() if value is not None}
        with self._reaching():
            return _read(self._http.request(method, path, json=body, params=params or None))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise OktivoError(f"No answer from {self._http.base_url}: {error!r}") from error


def _read(response: httpx.Response) -> JsonObject:
    status = response.status_code
    try:
        reply = dict(response.json())
    except (ValueError, TypeError):
        raise OktivoError(f"HTTP {status} from {response.url}, not Oktivo's JSON", status) from None
    if response.is_success:
        return reply
    message = reply.get("message", f"HTTP {status}")
    raise OktivoError(message, status, reply.get("errors"), reply.get("conversationId"))


def _camel(fields: Mapping[str, Any]) -> JsonObject:
    return {
        to_camel(name).replace("Uid", "UID") if "_" in name else name: to_json_value(value)
        for name, value in fields.items()
    }


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _tool_path(tool_id: str) -> str:
    return _path("dynamic-tools" if tool_id.startswith("dtl_") else "shared-tools", tool_id)


def _lack(_: JsonObject) -> None:
    raise LookupError("This program has no function for that tool")
