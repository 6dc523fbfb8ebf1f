"""The loads. Each sets itself up, and returns the steps that are then run beside the reads."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from aiohttp import web

from benchmarks.tenants.client import Client

SECONDS = 5
_SETUP_SECONDS = 25


@dataclass(frozen=True)
class Steps:
    """`step` is begun `count` times, or until `seconds` have passed. It says how it ended."""

    step: Callable[[], Awaitable[str]]
    count: int
    at_once: int = 1
    # The least time from the start of one step to that of the next, in each of `at_once` loops.
    every: float = 0
    seconds: float = SECONDS

    async def run(self, endings: Counter[str]) -> None:
        numbers, end = iter(range(self.count)), time.monotonic() + self.seconds

        async def loop() -> None:
            for _ in numbers:
                started = time.monotonic()
                endings[await self.step()] += 1
                if (next_at := max(started + self.every, time.monotonic())) >= end:
                    return
                await asyncio.sleep(next_at - time.monotonic())

        await asyncio.gather(*(loop() for _ in range(self.at_once)))


Load = Callable[[Client], Awaitable[list[Steps]]]


@cache
def _reply(path: str) -> bytes:
    if path == "/lists":
        return b"[%b0]" % (b"[[[[1]]]]," * 500_000)
    count = {"/small": 5, "/30kb": 380}.get(path, 60_000)
    reply: Any = [
        {"id": number, "name": f"Patient {number}", "ssn": f"{number:09}", "note": "A check-up"}
        for number in range(count)
    ]
    for _ in range(50 if path == "/deep" else 1):
        reply = {"data": reply}
    return json.dumps(reply).encode()


async def answer(request: web.BaseRequest) -> web.Response:
    await request.release()
    if request.path == "/hang":
        await asyncio.sleep(30)
        return web.Response()
    return web.json_response(body=_reply(request.path))


def _schema(**properties: dict[str, Any]) -> dict[str, Any]:
    described = {name: {"description": name, **schema} for name, schema in properties.items()}
    return {"type": "object", "properties": described}


async def hanging_batches(client: Client) -> list[Steps]:
    agent = await client.add_agent(await client.add_tool("/hang", timeoutMs=3000))
    call = {"type": "tool_use", "name": client.tool_name, "input": {}}
    calls = [{**call, "id": f"c{n}"} for n in range(128)]
    batch = {"format": "anthropic", "calls": calls}
    return [Steps(partial(client.ask, "POST", f"{agent}/tool-calls", json=batch), 16, at_once=16)]


async def _each_second(client: Client, path: str, arguments: Any, **tool: Any) -> list[Steps]:
    _reply(path)
    agent = await client.add_agent(await client.add_tool(path, **tool))
    return [Steps(partial(client.invoke, agent, arguments=arguments), SECONDS, every=1)]


async def invalid_items(client: Client) -> list[Steps]:
    branches = [
        {**_schema(**{f"k{n}": {"type": "string"}}), "required": [f"k{n}"]} for n in range(100)
    ]
    schema = _schema(items={"type": "array", "items": {"anyOf": branches}})
    arguments = {"items": [{"x": 1}] * 3000}
    return await _each_second(
        client, "/small", arguments, method="POST", effect="read", parameterSchema=schema
    )


async def edits_among_agents(client: Client) -> list[Steps]:
    tool, unrelated = await client.add_tool("/small"), await client.add_tool("/", toolName="spare")
    agents: list[str] = []

    async def add_agent() -> str:
        agents.append(await client.add_agent(tool))
        return ""

    await Steps(add_agent, 1000, at_once=2, seconds=_SETUP_SECONDS).run(Counter())
    if len(agents) < 1000:
        print(f"Only {len(agents)} of 1,000 agents were made in {_SETUP_SECONDS} s")
    # Each is called once first, as on a server that has been up for a while.
    unused = agents.copy()
    await Steps(lambda: client.invoke(unused.pop()), len(agents), at_once=4).run(Counter())

    async def edit() -> str:
        change = {"toolDescription": f"Edited at {time.time()}"}
        return await client.ask("PATCH", f"shared-tools/{unrelated}", json=change)

    return [
        Steps(lambda: client.invoke(random.choice(agents)), 300 * SECONDS, at_once=6, every=0.02),
        Steps(edit, SECONDS, every=1),
    ]


async def large_reply(client: Client) -> list[Steps]:
    return await _each_second(client, "/large", {})


async def deep_reply(client: Client) -> list[Steps]:
    return await _each_second(client, "/deep", {})


async def reply_of_lists(client: Client) -> list[Steps]:
    return await _each_second(client, "/lists", {})


async def sensitive_reply(client: Client) -> list[Steps]:
    schema = _schema(ssn={"type": "string"})
    return await _each_second(
        client, "/large", {"ssn": "000000042"}, parameterSchema=schema, sensitiveParams=["ssn"]
    )


async def sensitive_argument(client: Client) -> list[Steps]:
    tool = {"parameterSchema": _schema(ssn={"type": "string"}), "sensitiveParams": ["ssn"]}
    arguments = {"ssn": random.randbytes(500_000).hex()}
    return await _each_second(client, "/small", arguments, method="POST", effect="read", **tool)


async def sign_ins(client: Client) -> list[Steps]:
    sent = {"email": client.account.email, "password": client.account.password}
    return [Steps(partial(client.ask, "POST", "auth/token", json=sent), 20, at_once=20)]


async def large_log_pages(client: Client) -> list[Steps]:
    agent = await client.add_agent(await client.add_tool("/30kb"))
    logged = Counter[str]()
    await Steps(partial(client.invoke, agent), 1000, at_once=4, seconds=15).run(logged)
    if logged["succeeded"] < 1000:
        print(f"Only {logged['succeeded']} of 1,000 calls were logged in time")
    return [Steps(partial(client.ask, "GET", "dynamic-tool-logs?limit=1000"), SECONDS, every=1)]


async def repeated_write(client: Client) -> list[Steps]:
    agent = await client.add_agent(await client.add_tool("/small", method="POST"))
    return [Steps(partial(client.invoke, agent, conversationId="one"), 6500, 4, seconds=15)]


async def _send_raw(client: Client, request: bytes) -> str:
    """Sends it all before it reads, as a simple client does, and holds on for the load's time."""
    ending = "no answer"
    reader, writer = await asyncio.open_connection("127.0.0.1", client.account.port)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS):
                for start in range(0, len(request), 256 * 1024):
                    writer.write(request[start : start + 256 * 1024])
                    await writer.drain()
                ending = (await reader.readline())[9:12].decode() or "closed"
                await reader.read()
    except ConnectionError:
        ending = "reset"
    writer.transport.abort()
    return ending


def _head(path: str, size: int, *headers: str) -> bytes:
    lines = [f"POST /api/v1/{path} HTTP/1.1", "Host: localhost", f"Content-Length: {size}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode()


async def stalled_uploads(client: Client) -> list[Steps]:
    upload = _head("shared-tools/import/openapi", 19_000_001) + b" " * 19_000_000
    return [
        Steps(partial(_send_raw, client, upload), 20, at_once=20),
        Steps(partial(_send_raw, client, b""), 200, at_once=200),
    ]


async def oversized_bodies(client: Client) -> list[Steps]:
    agent = await client.add_agent(await client.add_tool("/small"))
    key = f"Authorization: Bearer {client.account.key}"
    request = _head(f"{agent}/invoke", 5_000_000, key, "Connection: close") + b" " * 5_000_000
    return [Steps(partial(_send_raw, client, request), 4 * SECONDS, every=0.25)]


# Each group gets a server of its own.
GROUPS: dict[str, dict[str, Load]] = {
    "hanging": {"16 batches of 128 calls to a hanging endpoint": hanging_batches},
    "files": {"The same, with a hard limit of 1,024 open files": hanging_batches},
    "invalid": {"3,000 items that match none of 100 branches": invalid_items},
    "edits": {"1,000 agents, 300 calls and an edit a second": edits_among_agents},
    "large": {
        "A 5 MB reply each second": large_reply,
        "The same, nested 50 deep": deep_reply,
        "The same, with sensitiveParams": sensitive_reply,
        "A 5 MB reply of two million lists each second": reply_of_lists,
        "A 1 MB sensitive argument each second": sensitive_argument,
    },
    "admin": {
        "20 sign-ins at once": sign_ins,
        "Pages of 1,000 logs with 30 kB replies": large_log_pages,
    },
    "repeats": {"One write, repeated 6,500 times": repeated_write},
    "stalled": {"20 stalled 19 MB uploads, 200 silent connections": stalled_uploads},
    "oversized": {"5 MB bodies with Connection: close": oversized_bodies},
}
