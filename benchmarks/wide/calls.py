"""The features of a phone call, each through the API, MCP and the Python client."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.wide.timing import PAGE_MS, Row
from benchmarks.wide.world import World
from benchmarks.work import ARGUMENTS
from oktivo.core.jsonvalue import JsonObject, json_text

# Takes a tool's name and the call's other fields, and gives its answer as text.
Route = Callable[[str, JsonObject], str]

_TYPED = {"date": {"type": "string", "description": "The day", "x-type": "date"}}
_TOOLS: dict[str, JsonObject] = {
    "in_slot": {"connectionSlot": "pms", "baseUrl": ""},
    "with_rules": {
        "requires": [{"rule": "{{saved.marker}}", "otherwise": "Find the caller first."}],
        "replyRequires": [{"rule": "marker == {{saved.marker}}", "otherwise": "Not theirs."}],
    },
    "limited": {"maxCallsPerCaller": {"calls": 100, "hours": 24}},
    "read_back": {"effect": "write", "readBack": "{{date}} at {{clinic}}. Shall I book it?"},
    "in_background": {"effect": "write", "answerAfterMs": 0},
}
_CALLER = {"variables": {"caller_number": "+14155550100"}}


def time_calls(world: World) -> Iterator[Row]:
    agent_id = _add_agent(world)
    agent, start = f"/agents/{agent_id}", partial(world.client.start_conversation, agent_id)

    def by_api(name: str, fields: JsonObject) -> str:
        return world.api.post(f"{agent}/invoke", json={"toolName": name, **fields}).text

    def by_client(name: str, fields: JsonObject) -> str:
        return world.client.invoke(agent_id, name, **fields).model_dump_json()

    def by_mcp(name: str, fields: JsonObject) -> str:
        meta = {f"oktivo/{key}": fields[key] for key in fields.keys() & {"turn", "callerSaid"}}
        request = world.mcp_request(
            f"{agent}/mcp", name=name, arguments=fields["arguments"], _meta=meta
        )
        request.headers["X-Conversation-Id"] = fields["conversationId"]
        return world.api.send(request).text

    def start_by_api() -> None:
        started = world.ask("POST", f"{agent}/conversations/{world.new_name()}/start", _CALLER)
        _expect(json_text(started), "marker")

    def start_by_vapi() -> None:
        call = {"id": world.new_name(), "customer": {"number": "+14155550100"}}
        message = {"message": {"type": "assistant-request", "call": call}}
        _expect(world.api.post(f"{agent}/vapi?assistantId=a", json=message).text, "marker")

    def wait_for_pending() -> None:
        pending = world.client.invoke(agent_id, "in_background", ARGUMENTS)
        _expect(world.client.get_call(agent_id, pending.log_id or "").model_dump_json(), "marker")

    works: dict[str, Callable[[], object]] = {
        "A start: API": start_by_api,
        "A start: Vapi": start_by_vapi,
        "A start: client": lambda: start(world.new_name(), **_CALLER),
        "A background write and its result: client": wait_for_pending,
    }
    for label, work in works.items():
        yield Row(label, world.meter.time_often(work), PAGE_MS)
    for name, route in {"API": by_api, "MCP": by_mcp, "client": by_client}.items():
        start(conversation_id := world.new_name(), **_CALLER)
        for label, work in _list_calls(world, route, conversation_id).items():
            yield Row(f"{label}: {name}", world.meter.time_often(work), PAGE_MS)


def _add_agent(world: World) -> str:
    fields = {**world.agent_fields(), "connections": {"pms": world.add_connection()}}
    agent_id: str = world.ask("POST", "/agents", fields)["agentId"]
    schema = world.tool_fields()["parameterSchema"]
    typed = {**schema, "properties": schema["properties"] | _TYPED}
    for name, tool in _TOOLS.items():
        world.add_tool(agentId=agent_id, toolName=name, parameterSchema=typed, **tool)
    saving = {"parameterSchema": {"type": "object"}, "saveFields": {"marker": "marker"}}
    world.add_tool(agentId=agent_id, toolName="find_caller", hidden=True, **saving)
    world.ask("PUT", f"/agents/{agent_id}", {"onStart": ["find_caller"]})
    return agent_id


def _list_calls(world: World, route: Route, conversation_id: str) -> dict[str, Callable[[], None]]:
    def call(name: str, sign: str, note: str = "", **fields: Any) -> None:
        arguments = {**ARGUMENTS, "note": note or world.new_name()}
        fields |= {"arguments": arguments, "conversationId": conversation_id}
        _expect(route(name, fields), sign)

    def read_back() -> None:
        note, turn = world.new_name(), 2 * world.new_number()
        call("read_back", "READ_BACK", note, turn=turn, callerSaid="Monday, please")
        call("read_back", "marker", note, turn=turn + 1, callerSaid="Yes")

    return {
        "A read through a slot": partial(call, "in_slot", "marker"),
        "A read with two rules": partial(call, "with_rules", "marker"),
        "A read with a limit for each caller": partial(call, "limited", "marker"),
        "A read-back and its write": read_back,
        "A background write, until pending": partial(call, "in_background", "STILL_RUNNING"),
    }


def _expect(answer: str, sign: str) -> None:
    if sign not in answer:
        raise RuntimeError(f"A call didn't answer with {sign}: {answer}")
