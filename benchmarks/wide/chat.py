"""Chat turns, each with one tool call and two answers from a model that takes no time."""

from collections.abc import Iterator
from functools import partial

import httpx

from benchmarks.wide.remote import LAST_WORDS
from benchmarks.wide.timing import PAGE_MS, Row
from benchmarks.wide.world import World
from benchmarks.work import DESCRIPTION, SCHEMA
from oktivo.core.jsonvalue import JsonObject

_NEW_TOOLS = 20


def time_chat(world: World) -> Iterator[Row]:
    agent, said = f"/agents/{world.agent_id}", {"message": "Is Monday free?"}
    world.ask("PUT", agent, {"model": {"name": "stand-in", "baseUrl": f"{world.remote_url}/v1"}})

    def details(count: int) -> JsonObject:
        tool = {"description": DESCRIPTION, "parameters": SCHEMA}
        return {"availableToolDetails": [{"name": world.new_name(), **tool} for _ in range(count)]}

    def turn(new_tools: int = 0, stream: bool = False) -> httpx.Request:
        body = {**said, **details(new_tools), "stream": stream}
        return world.api.build_request("POST", f"{agent}/chat", json=body)

    def save() -> httpx.Request:
        return world.api.build_request(
            "PUT", f"/agents/{world.add_agent()}", json=details(_NEW_TOOLS)
        )

    def play() -> httpx.Request:
        fields = {**said, "caller-conversation_id": world.new_name()}
        return world.site.build_request("POST", f"/playground/{world.agent_id}/chat", data=fields)

    for label, client, prepare in (
        ("A turn", world.api, turn),
        ("A streamed turn", world.api, partial(turn, stream=True)),
        (f"A turn that brings {_NEW_TOOLS} new tools", world.api, partial(turn, _NEW_TOOLS)),
        ("A turn in the playground", world.site, play),
    ):
        yield Row(label, world.meter.time_request(client, prepare, LAST_WORDS), PAGE_MS)
    yield Row(
        f"Saving {_NEW_TOOLS} new tools with an agent",
        world.meter.time_request(world.api, save),
        PAGE_MS,
    )
