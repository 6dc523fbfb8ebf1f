"""What edits cost the calls of agents that they don't concern, and what a write's repeats cost.

    python -m benchmarks.edits [--base COMMIT] [--agents N] [--seconds N] [--repeats N]

Calls go to each agent in turn, 300 a second, first alone and then with one edit a second.
"""

import asyncio
import itertools
import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp

from benchmarks.instance import ROOT, check_out, make_environment, run_oktivo
from benchmarks.loopback import answer_on_loopback
from benchmarks.processes import cpu_seconds
from benchmarks.report import table

_CALLS_A_SECOND, _TOOLS, _REPEATS_TIMED = 300, 5, 500


class _Load:
    def __init__(self, http: aiohttp.ClientSession, pid: int) -> None:
        self._http, self._pid = http, pid
        self._agents: list[str] = []
        self._unused = ""

    async def add_agents(self, count: int, endpoint: str) -> None:
        tools = []
        for number in range(_TOOLS + 1):
            tool = {"toolName": f"tool_{number}", "toolDescription": "Asks", "baseUrl": endpoint}
            tool["method"] = "POST" if number == 1 else "GET"
            tools.append((await self._send("POST", "shared-tools", tool))["data"]["toolId"])
        self._unused = tools.pop()
        for number in range(count):
            made = await self._send("POST", "agents", {"name": f"Agent {number}"})
            self._agents.append(made["data"]["agentId"])
        for tool_id in tools:
            route = f"shared-tools/{tool_id}/assignments"
            await self._send("PUT", route, {"agentIds": self._agents})
        for agent in self._agents:
            await self._call(agent)

    async def time_reads(self, seconds: int, *, has_edits: bool) -> list[float]:
        """The median milliseconds of a call, and its CPU microseconds, edits included."""
        before, started = cpu_seconds(self._pid), time.monotonic()
        calls, agents = [], itertools.cycle(self._agents)
        async with asyncio.TaskGroup() as tasks:
            for number in range(seconds * _CALLS_A_SECOND):
                await asyncio.sleep(started + number / _CALLS_A_SECOND - time.monotonic())
                if has_edits and number % _CALLS_A_SECOND == 0:
                    edit = {"path": f"/{number}"}
                    tasks.create_task(self._send("PATCH", f"shared-tools/{self._unused}", edit))
                calls.append(tasks.create_task(self._call(next(agents))))
        spent = cpu_seconds(self._pid) - before
        return [median(call.result() for call in calls) * 1e3, spent / len(calls) * 1e6]

    async def time_repeats(self, count: int) -> float:
        """The CPU microseconds of each."""
        before = cpu_seconds(self._pid)
        for _ in range(count):
            await self._call(self._agents[0], toolName="tool_1", conversationId="c")
        return (cpu_seconds(self._pid) - before) / count * 1e6

    async def _call(self, agent: str, **fields: str) -> float:
        started = time.monotonic()
        await self._send("POST", f"agents/{agent}/invoke", {"toolName": "tool_0", **fields})
        return time.monotonic() - started

    async def _send(self, method: str, route: str, body: dict[str, Any]) -> Any:
        async with self._http.request(method, route, json=body) as response:
            reply = await response.json()
        if not (reply["success"] or reply.get("error") == "possible_repeat"):
            raise SystemExit(f"{route} failed, so its time would say nothing: {reply}")
        return reply


async def _measure(code: Path, folder: Path, options: Namespace) -> list[float]:
    async with answer_on_loopback() as endpoint:
        with run_oktivo(code, folder, make_environment(folder / "data", "", endpoint)) as (
            pid,
            api,
        ):
            headers = {"Authorization": api.headers["Authorization"]}
            async with aiohttp.ClientSession(str(api.base_url), headers=headers) as http:
                load = _Load(http, pid)
                await load.add_agents(options.agents, endpoint)
                figures = await load.time_reads(options.seconds, has_edits=False)
                figures += await load.time_reads(options.seconds, has_edits=True)
                first = await load.time_repeats(_REPEATS_TIMED)
                await load.time_repeats(options.repeats)
                return [*figures, first, await load.time_repeats(_REPEATS_TIMED)]


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--base", metavar="COMMIT", help="also measure that commit")
    for option, default in {"--agents": 1000, "--seconds": 8, "--repeats": 6000}.items():
        parser.add_argument(option, type=int, default=default)
    options, columns = parser.parse_args(), {}
    for commit in ["", *filter(None, [options.base])]:
        with tempfile.TemporaryDirectory(prefix="oktivo-edits-") as name:
            code = check_out(commit, Path(name, "code")) if commit else ROOT
            columns[commit or "Now"] = asyncio.run(_measure(code, Path(name), options))
    labels = [
        *("A read (median ms)", "A read (CPU µs)", "With edits (median ms)", "With edits (CPU µs)"),
        *("A first repeat (CPU µs)", "A last repeat (CPU µs)"),
    ]
    rows = zip(labels, *columns.values(), strict=True)
    print(table(["", *columns], [[label, *(f"{n:,.1f}" for n in row)] for label, *row in rows]))


if __name__ == "__main__":
    main()
