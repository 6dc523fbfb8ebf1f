"""Times what a caller waits for over one phone call, when the endpoints are 80 ms away."""

import asyncio
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from benchmarks.distant import MARKER, Host, make_certificate, run_host
from benchmarks.instance import OKTIVO, make_environment, make_key
from benchmarks.mcp_calls import mcp_request
from benchmarks.peers import TOOLBOX_VERSION, describe_source, describe_tool, serve_toolbox
from benchmarks.ports import free_port
from benchmarks.processes import run_server
from benchmarks.report import table
from benchmarks.work import ARGUMENTS, DESCRIPTION, SCHEMA, Work


class Step(NamedTuple):
    second: int
    tool: str
    effect: str
    host: int = 0


LOOK_UP, TEXT = Step(8, "find_patient", "read"), Step(55, "send_text", "write", host=1)
STEPS = (LOOK_UP, Step(28, "list_slots", "read"), Step(48, "book_slot", "write"), TEXT)
TOOLBOX, DEFAULTS = f"MCP Toolbox {TOOLBOX_VERSION}", "Oktivo, with defaults"
TUNED = "Oktivo, look-up in `onStart`, text in the background"


@dataclass
class PhoneCall:
    """One product's call. Each has hosts of its own."""

    name: str
    hosts: list[Host]
    client: httpx.AsyncClient
    start_ms: float = 0
    waits_ms: dict[Step, float] = field(default_factory=dict)

    async def run(self) -> None:
        began = time.monotonic()
        await self._start()
        self.start_ms = (time.monotonic() - began) * 1000
        for step in STEPS[1:] if self.name == TUNED else STEPS:
            await asyncio.sleep(began + step.second - time.monotonic())
            asked = time.monotonic()
            await self._call(step)
            self.waits_ms[step] = (time.monotonic() - asked) * 1000
        await asyncio.sleep(1)  # For a text that is sent in the background.
        if (counts := [host.requests for host in self.hosts]) != [3, 1]:
            raise SystemExit(f"{self.name}: the hosts got {counts} requests, not [3, 1]")

    async def _start(self) -> None:
        if self.name == TOOLBOX:
            self._expect(await self._ask_toolbox(Work("", 1, route="list")), TEXT.tool)
            return
        self._expect(await self.client.get("tools"), TEXT.tool)
        if self.name == TUNED:
            self._expect(await self.client.post("conversations/call/start", json={}), MARKER)

    async def _call(self, step: Step) -> None:
        if self.name == TOOLBOX:
            reply = await self._ask_toolbox(Work("", 1, step.tool))
        else:
            call = {"toolName": step.tool, "arguments": ARGUMENTS, "conversationId": "call"}
            reply = await self.client.post("invoke", json=call | {"callId": step.tool})
        self._expect(reply, "pending" if (self.name, step) == (TUNED, TEXT) else MARKER)

    async def _ask_toolbox(self, work: Work) -> httpx.Response:
        request = mcp_request("mcp", work)
        return await self.client.post(request.url, headers=request.headers, content=request.body)

    def _expect(self, reply: httpx.Response, text: str) -> None:
        if text not in reply.text:
            raise SystemExit(f"{self.name} answered: {reply.text}")


@contextmanager
def _serve_oktivo(
    folder: Path, hosts: list[Host], trust: dict[str, str], *, is_tuned: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """The agent's URL, and the headers that open it."""
    targets = ",".join(host.url.removeprefix("https://") for host in hosts)
    env, port = make_environment(folder / "data", "", targets) | trust, free_port()
    headers = {"Authorization": f"Bearer {make_key(env)}"}
    url = f"http://127.0.0.1:{port}/api/v1"
    with (
        run_server([*OKTIVO, "serve", "--port", str(port)], port, folder / "oktivo.log", env),
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api,
    ):
        agent = api.post("/agents", json={"name": "Desk"}).raise_for_status().json()["data"]
        for step in STEPS:
            tool: dict[str, Any] = {
                "agentId": agent["agentId"],
                "toolName": step.tool,
                "toolDescription": DESCRIPTION,
                "parameterSchema": SCHEMA,
                "baseUrl": hosts[step.host].url,
                "path": f"/{step.tool}",
                "effect": step.effect,
            }
            if is_tuned and step == LOOK_UP:
                del tool["parameterSchema"]
            if is_tuned and step == TEXT:
                tool["answerAfterMs"] = 0
            api.post("/dynamic-tools", json=tool).raise_for_status()
        path = f"/agents/{agent['agentId']}"
        if is_tuned:
            api.patch(path, json={"onStart": [LOOK_UP.tool]}).raise_for_status()
        yield url + path, headers


async def _set_up(stack: AsyncExitStack, name: str, certificate: Path) -> PhoneCall:
    folder = Path(tempfile.mkdtemp(dir=certificate.parent))
    hosts = [await stack.enter_async_context(run_host(certificate)) for _ in range(2)]
    trust = {"SSL_CERT_FILE": str(certificate)}
    headers: dict[str, str] = {}
    if name == TOOLBOX:
        config = [describe_source(f"host{n}", host.url) for n, host in enumerate(hosts)]
        config += [describe_tool(s.tool, f"/{s.tool}", f"host{s.host}") for s in STEPS]
        _, url = stack.enter_context(serve_toolbox(folder, config, os.environ | trust))
    else:
        serving = _serve_oktivo(folder, hosts, trust, is_tuned=name == TUNED)
        url, headers = stack.enter_context(serving)
    client = httpx.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=30)
    return PhoneCall(name, hosts, await stack.enter_async_context(client))


async def _measure() -> list[PhoneCall]:
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="oktivo-bench-"))
        certificate = make_certificate(Path(folder))
        calls = [await _set_up(stack, name, certificate) for name in (TOOLBOX, DEFAULTS, TUNED)]
        print("The phone calls take a minute", file=sys.stderr)
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(call.run())
                await asyncio.sleep(1.5)  # So that no two work at the same moment.
        return calls


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    calls = asyncio.run(_measure())
    theirs = sum(calls[0].waits_ms.values())
    lines = []
    for call in calls:
        total = sum(call.waits_ms.values())
        times = [call.start_ms, *(call.waits_ms.get(step, 0) for step in STEPS), total]
        dials = sum(host.dials for host in call.hosts)
        lines.append(
            [call.name, *(f"{ms:.0f}" for ms in times), f"{theirs / total:.2f}x", f"{dials}"]
        )
    steps = [f"`{step.tool}`" for step in STEPS]
    print(table(["A caller's wait (ms)", "Start", *steps, "All four", "Speed", "Dials"], lines))


if __name__ == "__main__":
    main()
