"""Oktivo's routes as methods, for a blocking client and an async one."""

import inspect
import json
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic.alias_generators import to_camel

from oktivo.client.functions import LocalFunction, describe_error, to_json_value
from oktivo.client.replies import (
    CallResult,
    ChatReply,
    ConversationStart,
    JsonObject,
    OktivoError,
    ToolCall,
)
from oktivo.client.transport import (
    AsyncTransport,
    Pause,
    Request,
    Steps,
    SyncTransport,
    client_method,
    is_broken_connection,
    read_reply,
    trace_headers,
    transport_errors,
)

_RESEND_PAUSES = (Pause(0), Pause(0.5))
_STREAM_CUT = "The stream ended before the turn did"


class _Routes:
    @client_method
    def request(self, /, method: str, path: str, body: Any = None, **query: Any) -> Steps[Any]:
        """Calls any route below /api/v1, and returns its `data`."""
        return _data(method, path, body, **query)

    @client_method
    def list_agents(self) -> Steps[list[JsonObject]]:
        return _pages("/agents")

    @client_method
    def get_agent(self, agent_id: str) -> Steps[JsonObject]:
        return _object("GET", _path("agents", agent_id))

    @client_method
    def create_agent(self, /, name: str, **fields: Any) -> Steps[JsonObject]:
        return _object("POST", "/agents", name=name, **fields)

    @client_method
    def update_agent(self, /, agent_id: str, **changes: Any) -> Steps[JsonObject]:
        return _object("PATCH", _path("agents", agent_id), **changes)

    @client_method
    def delete_agent(self, agent_id: str) -> Steps[None]:
        yield Request("DELETE", _path("agents", agent_id))

    @client_method
    def create_connection(self, /, name: str, **fields: Any) -> Steps[JsonObject]:
        return _object("POST", "/connections", name=name, **fields)

    @client_method
    def list_shared_tools(self) -> Steps[list[JsonObject]]:
        return _pages("/shared-tools")

    @client_method
    def get_tool(self, tool_id: str) -> Steps[JsonObject]:
        return _object("GET", _tool_path(tool_id))

    @client_method
    def create_tool(self, /, **fields: Any) -> Steps[JsonObject]:
        """A shared tool or, given `agent_id`, that agent's own."""
        route = "/dynamic-tools" if "agentId" in _camel(fields) else "/shared-tools"
        return _object("POST", route, **fields)

    @client_method
    def update_tool(self, /, tool_id: str, **changes: Any) -> Steps[JsonObject]:
        return _object("PATCH", _tool_path(tool_id), **changes)

    @client_method
    def delete_tool(self, tool_id: str) -> Steps[None]:
        yield Request("DELETE", _tool_path(tool_id))

    @client_method
    def link_tool(self, agent_id: str, tool_id: str) -> Steps[None]:
        yield Request("POST", _path("agents", agent_id, "linked-tools"), {"toolId": tool_id})

    @client_method
    def unlink_tool(self, agent_id: str, tool_id: str) -> Steps[None]:
        yield Request("DELETE", _path("agents", agent_id, "linked-tools", tool_id))

    @client_method
    def export_config(self) -> Steps[JsonObject]:
        """Customers, connections, MCP servers, tools and agents, without ids or secrets."""
        return _object("GET", "/config")

    @client_method
    def apply_config(
        self, config: Mapping[str, Any], *, dry_run: bool = False, prune: bool = False
    ) -> Steps[JsonObject]:
        """All or nothing. Returns the `changes` and `warnings`."""
        return _object("POST", "/config/apply", config=config, dry_run=dry_run, prune=prune)

    @client_method
    def list_tools(
        self, agent_id: str, format: str | None = None, *, version: int | None = None
    ) -> Steps[list[JsonObject]]:
        """The agent's tools as a model is told of them, in a provider's format if one is named."""
        return _data("GET", _path("agents", agent_id, "tools"), format=format, version=version)

    @client_method
    def start_conversation(
        self, /, agent_id: str, conversation_id: str, **fields: Any
    ) -> Steps[ConversationStart]:
        """Stores `user` and `variables`, and runs the agent's `onStart` tools."""
        path = _path("agents", agent_id, "conversations", conversation_id, "start")
        reply = yield from _resend_if_broken(Request("POST", path, _camel(fields)))
        return ConversationStart.model_validate(reply["data"])

    @client_method
    def invoke(
        self, /, agent_id: str, tool_name: str, arguments: Any = None, **fields: Any
    ) -> Steps[CallResult]:
        """Runs a tool. A failed call returns a result too, and raises nothing."""
        body = _camel({**fields, "toolName": tool_name, "arguments": arguments})
        # The server runs a write once for each id, which is what makes a resend safe.
        body["callId"] = body.get("callId") or f"call_{uuid.uuid4().hex}"
        request = Request("POST", _path("agents", agent_id, "invoke"), body)
        return CallResult.model_validate((yield from _resend_if_broken(request)))

    @client_method
    def get_call(self, agent_id: str, log_id: str, *, wait: int = 25) -> Steps[CallResult]:
        """A `pending` call's result, once it has ended or `wait` seconds have passed."""
        reply = yield from _data("GET", _path("agents", agent_id, "calls", log_id), wait=wait)
        return CallResult.model_validate(reply)

    @client_method
    def decide(self, agent_id: str, confirmation_id: str, *, approve: bool) -> Steps[CallResult]:
        path = _path("agents", agent_id, "confirmations", confirmation_id)
        reply = yield from _object("POST", path, decision="approve" if approve else "decline")
        return CallResult.model_validate(reply)

    @client_method
    def chat(self, /, agent_id: str, message: str | None = None, **fields: Any) -> Steps[ChatReply]:
        return _chat(agent_id, message, **fields)

    @client_method
    def run(
        self,
        /,
        agent_id: str,
        message: str,
        functions: Iterable[Callable[..., Any]] = (),
        *,
        approve: Callable[[JsonObject], Any] | None = None,
        max_steps: int = 50,
        **fields: Any,
    ) -> Steps[ChatReply]:
        """Chats until the model has its answer, running `functions` as it calls them.

        With no `approve`, a held call ends the run, and is the reply's `confirmation`.
        """
        functions = list(functions)
        for function in (*functions, approve):
            if isinstance(self, SyncTransport) and inspect.iscoroutinefunction(function):
                raise TypeError(f"{function.__name__} is async, so it needs AsyncOktivo")
        local = {each.name: each for each in map(LocalFunction, functions)}
        fields = _camel(fields)
        fields["availableToolDetails"] = [each.describe() for each in local.values()]
        reply, steps = (yield from _chat(agent_id, message, **fields)), 0
        while reply.tool_calls or (reply.confirmation and approve):
            fields["conversationId"], steps = reply.conversation_id, steps + 1
            if steps > max_steps:
                problem = f"The model was still calling tools after {max_steps} steps"
                raise OktivoError(problem, 502, conversation_id=reply.conversation_id)
            if reply.tool_calls:
                outputs = yield from _run_locally(local, reply.tool_calls)
                reply = yield from _chat(agent_id, None, toolOutputs=outputs, **fields)
            elif (hold := reply.confirmation) and approve:
                answer = hold["confirm" if (yield partial(approve, hold)) else "decline"]
                reply = yield from _chat(agent_id, answer, **fields)
        return reply

    @client_method
    def list_runners(self, agent_id: str) -> Steps[list[JsonObject]]:
        return _data("GET", _path("agents", agent_id, "runners"))

    @client_method
    def report_runner(self, /, agent_id: str, name: str, **fields: Any) -> Steps[JsonObject]:
        return _object("PUT", _path("agents", agent_id, "runners", name), **fields)

    @client_method
    def command_runner(self, agent_id: str, name: str, command: str) -> Steps[None]:
        path = _path("agents", agent_id, "runners", name, "command")
        yield Request("POST", path, {"command": command})


class Oktivo(_Routes, SyncTransport):
    """Fields may be given in snake_case or camelCase. Objects inside them go as they are."""

    def stream(
        self, agent_id: str, message: str | None = None, **fields: Any
    ) -> Iterator[JsonObject]:
        """The turn's events, up to `done`. Each has a `type`."""
        turn = _StreamedTurn(agent_id, message, fields)
        with (
            transport_errors(self._http),
            self._http.stream(
                "POST", turn.path, json=turn.body, headers=trace_headers()
            ) as response,
        ):
            if not response.is_success:
                response.read()
                read_reply(response)
            for chunk in response.iter_bytes():
                yield from turn.read(chunk)
                if turn.is_done:
                    return
        raise OktivoError(_STREAM_CUT)


class AsyncOktivo(_Routes, AsyncTransport):
    """`Oktivo`'s methods as coroutines. Keep one for each event loop, to reuse its connections."""

    async def stream(
        self, agent_id: str, message: str | None = None, **fields: Any
    ) -> AsyncIterator[JsonObject]:
        """The turn's events, up to `done`. Each has a `type`."""
        turn = _StreamedTurn(agent_id, message, fields)
        with transport_errors(self._http):
            async with self._http.stream(
                "POST", turn.path, json=turn.body, headers=trace_headers()
            ) as response:
                if not response.is_success:
                    await response.aread()
                    read_reply(response)
                # Read to its end, so that the connection can be used again.
                async for chunk in response.aiter_bytes():
                    for event in turn.read(chunk):
                        yield event
        if not turn.is_done:
            raise OktivoError(_STREAM_CUT)


class _StreamedTurn:
    def __init__(self, agent_id: str, message: str | None, fields: JsonObject) -> None:
        self.path = _path("agents", agent_id, "chat")
        self.body = _camel({**fields, "message": message, "stream": True})
        self.is_done = False
        self._unread = b""

    def read(self, chunk: bytes) -> list[JsonObject]:
        # Not httpx's `iter_lines`, which also splits at separators that JSON text may hold.
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
        self.is_done |= any(event["type"] == "done" for event in events)
        return events


def _chat(agent_id: str, message: str | None, /, **fields: Any) -> Steps[ChatReply]:
    reply = yield from _object("POST", _path("agents", agent_id, "chat"), message=message, **fields)
    return ChatReply.model_validate(reply)


def _run_locally(local: dict[str, LocalFunction], calls: list[ToolCall]) -> Steps[list[JsonObject]]:
    outputs = []
    for call in calls:
        try:
            if call.name not in local:
                raise LookupError("This program has no function for that tool")
            output = to_json_value((yield partial(local[call.name], call.arguments)))
        except Exception as error:
            output = describe_error(error)
        outputs.append({"id": call.id, "output": output})
    return outputs


def _object(method: str, path: str, /, **fields: Any) -> Steps[JsonObject]:
    return _data(method, path, _camel(fields) or None)


def _pages(path: str) -> Steps[list[JsonObject]]:
    page = yield from _send("GET", path, None, {})
    found = list(page["data"])
    while page.get("next"):
        page = yield from _send("GET", path, None, {"after": page["next"]})
        found += page["data"]
    return found


def _data(method: str, path: str, body: Any = None, /, **query: Any) -> Steps[Any]:
    reply = yield from _send(method, path, body, query)
    return reply.get("data", reply)


def _send(method: str, path: str, body: Any, query: JsonObject) -> Steps[JsonObject]:
    params = {name: value for name, value in _camel(query).items() if value is not None}
    request = Request(method, path, body, params or None)
    reply: JsonObject = (
        (yield from _resend_if_broken(request)) if method == "GET" else (yield request)
    )
    return reply


def _resend_if_broken(request: Request) -> Steps[JsonObject]:
    """Only for a request that does no harm when it arrives twice."""
    pauses, has_broken = iter(_RESEND_PAUSES), False
    while True:
        try:
            return dict((yield request))
        except OktivoError as error:
            has_broken |= is_broken_connection(error)
            # Whatever became of a resend, the first request may have arrived.
            error.may_have_run |= has_broken
            pause = next(pauses, None)
            if not (has_broken and error.is_temporary) or pause is None:
                raise
        yield pause


def _camel(fields: Mapping[str, Any]) -> JsonObject:
    return {
        to_camel(name).replace("Uid", "UID") if "_" in name else name: to_json_value(value)
        for name, value in fields.items()
    }


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _tool_path(tool_id: str) -> str:
    return _path("dynamic-tools" if tool_id.startswith("dtl_") else "shared-tools", tool_id)
