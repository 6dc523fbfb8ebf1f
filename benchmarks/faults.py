"""Mixed calls with resends, against a flaky endpoint, while the servers are killed in turn.

    python -m benchmarks.faults [--calls 20000] [--kills 20] [--postgres]

It fails if a write is sent twice or unrecorded, or if an answered call has no true log row.
"""

import asyncio
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout, web

from benchmarks.instance import OKTIVO, make_environment, make_key, read_logs
from benchmarks.ports import free_port
from benchmarks.processes import run_postgres

_AT_ONCE = 32
# How many calls go out between both servers being up and one being killed.
_RUN_UP = 3 * _AT_ONCE
_FATES = {"answers": 80, "dawdles": 6, "drops": 4, "fails": 4, "throttles": 4, "stalls": 2}
_PLAYS = {"read": 40, "write": 25, "resend": 15, "race": 10, "repeat": 10}


@dataclass
class Findings:
    # By the write's reference: requests that the endpoint took up, and those that it acted on.
    arrived: Counter[str] = field(default_factory=Counter)
    booked: Counter[str] = field(default_factory=Counter)
    # Writes that were asked for again under a new call id, which may retry one that failed.
    repeated: set[str] = field(default_factory=set)
    answers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    refusals: Counter[int] = field(default_factory=Counter)
    broken: int = 0
    kills: int = 0
    # Each row's conversation and outcome, by its id.
    logs: dict[str, tuple[str, str]] = field(default_factory=dict)

    def faults(self) -> dict[str, int]:
        logged = {conversation for conversation, _ in self.logs.values()}
        succeeded = [(ref, a) for ref, a in self.answers if a["outcome"] == "succeeded"]
        return {
            "writes sent twice": sum(
                (self.booked if ref in self.repeated else self.arrived)[ref] > 1
                for ref in self.arrived
            ),
            "writes sent unrecorded": len(self.arrived.keys() - logged),
            "answered calls not logged": sum(a["logId"] not in self.logs for _, a in self.answers),
            "successes logged as something else": sum(
                self.logs.get(a["logId"], ("", "succeeded"))[1] != "succeeded" for _, a in succeeded
            ),
            "successes that booked nothing": sum(
                ref.startswith("write") and not self.booked[ref] for ref, _ in succeeded
            ),
            "refusals other than 503": self.refusals.total() - self.refusals[503],
        }


class _Server:
    def __init__(self, env: dict[str, str], log: Path) -> None:
        self._env, self._log, self._port = env, log, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.is_up = False
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self, http: ClientSession) -> None:
        process = self._launch()
        async with asyncio.timeout(120):
            while not self.is_up:
                if process.poll() is not None:
                    raise SystemExit(f"Oktivo didn't start:\n{self._log.read_text()}")
                await asyncio.sleep(0.05)
                with suppress(ClientError):
                    async with http.get(f"{self.url}/healthz") as response:
                        self.is_up = response.ok

    def kill(self) -> None:
        self.is_up = False
        if self._process:
            self._process.kill()
            self._process.wait()

    def _launch(self) -> subprocess.Popen[bytes]:
        command = [*OKTIVO, "serve", "--port", str(self._port)]
        with self._log.open("a") as output:
            self._process = subprocess.Popen(command, env=self._env, stdout=output, stderr=output)
        return self._process


class _Storm:
    def __init__(self, http: ClientSession, servers: list[_Server], seed: int) -> None:
        self.findings = Findings()
        self._http, self._servers, self._random = http, servers, random.Random(seed)
        self._agent = ""

    async def answer(self, request: web.BaseRequest) -> web.Response:
        """The flaky endpoint."""
        fate = self._draw(_FATES)
        if fate == "throttles":
            # The one answer after which a write may be sent again.
            return web.json_response({}, status=429)
        if request.method == "POST":
            ref = (await request.json())["ref"]
            self.findings.arrived[ref] += 1
            if len(self.findings.arrived) == 1:
                # By chance alone, a short run often has no call that fails for certain.
                return web.json_response({}, status=422)
            self.findings.booked[ref] += fate != "fails"
        await asyncio.sleep({"dawdles": 0.1, "stalls": 1.2}.get(fate, 0))
        if fate == "drops" and request.transport:
            request.transport.abort()
        return web.json_response({"ok": True}, status=500 if fate == "fails" else 200)

    async def add_tools(self, endpoint: str) -> None:
        self._agent = (await self._create("agents", {"name": "Faults"}))["agentId"]
        for name, method in (("read", "GET"), ("write", "POST")):
            ref = {"type": "string", "description": "A reference"}
            tool = {
                "agentId": self._agent,
                "toolName": name,
                "toolDescription": name,
                "parameterSchema": {"type": "object", "properties": {"ref": ref}},
                "baseUrl": endpoint,
                "method": method,
                "timeoutMs": 1000,
                "effect": name,
                "retryOnFailure": True,
                "maxRetries": 2,
                "repeatWindowMs": 600_000,
            }
            await self._create("dynamic-tools", tool)

    async def rage(self, calls: int, kills: int) -> None:
        room, sent = asyncio.Semaphore(_AT_ONCE), 0
        async with asyncio.TaskGroup() as tasks:
            restart = None
            for stretch in range(1, kills + 2):
                end = calls * stretch // (kills + 1)
                while sent < end:
                    if restart and sent >= end - _RUN_UP:
                        await restart
                    await room.acquire()
                    play = self._draw(_PLAYS)
                    tasks.create_task(self._play(play, sent)).add_done_callback(
                        lambda _: room.release()
                    )
                    sent += 1 if play in ("read", "write") else 2
                if stretch <= kills:
                    victim = self._servers[stretch % 2]
                    victim.kill()
                    self.findings.kills += 1
                    restart = tasks.create_task(victim.start(self._http))

    async def _play(self, play: str, number: int) -> None:
        tool = "read" if play == "read" else "write"
        ref = f"{tool}-{number}"
        if play == "race":
            await asyncio.gather(self._call(tool, ref, ref), self._call(tool, ref, ref))
            return
        await self._call(tool, ref, ref)
        if play == "resend":
            await self._call(tool, ref, ref)
        elif play == "repeat":
            self.findings.repeated.add(ref)
            await self._call(tool, ref, f"{ref}-again")

    async def _call(self, tool: str, ref: str, call_id: str) -> None:
        """Resends until it is answered, as an agent's server would."""
        call = {"toolName": tool, "arguments": {"ref": ref}, "callId": call_id}
        for _ in range(50):
            server = self._random.choice([server for server in self._servers if server.is_up])
            url = f"{server.url}/api/v1/agents/{self._agent}/invoke"
            try:
                async with self._http.post(url, json=call | {"conversationId": ref}) as response:
                    if response.ok:
                        self.findings.answers.append((ref, await response.json()))
                        return
                    self.findings.refusals[response.status] += 1
            except ClientError:
                self.findings.broken += 1
            await asyncio.sleep(0.05)
        raise RuntimeError(f"{call_id} was never answered. Statuses: {self.findings.refusals}")

    async def _create(self, route: str, body: dict[str, Any]) -> Any:
        async with self._http.post(f"{self._servers[0].url}/api/v1/{route}", json=body) as response:
            if not response.ok:
                raise SystemExit(await response.text())
            return (await response.json())["data"]

    def _draw(self, weights: dict[str, int]) -> str:
        return self._random.choices(list(weights), list(weights.values()))[0]


async def run_faults(
    folder: Path, database_url: str, calls: int, kills: int, seed: int = 1
) -> Findings:
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    env = make_environment(folder, database_url, endpoint)
    servers = [_Server(env, folder / f"server-{number}.log") for number in (1, 2)]
    headers = {"Authorization": f"Bearer {make_key(env)}"}
    async with ClientSession(headers=headers, timeout=ClientTimeout(60)) as http:
        storm = _Storm(http, servers, seed)
        flaky = web.ServerRunner(web.Server(storm.answer), shutdown_timeout=0.1)
        await flaky.setup()
        try:
            await web.TCPSite(flaky, "127.0.0.1", port).start()
            await asyncio.gather(*(server.start(http) for server in servers))
            await storm.add_tools(endpoint)
            await storm.rage(calls, kills)
        finally:
            # Killed, so that nothing gets logged on the way out.
            for server in servers:
                server.kill()
            await flaky.cleanup()
    rows = read_logs(env, "id, conversation_id, outcome")
    storm.findings.logs = {log_id: (ref, outcome) for log_id, ref, outcome in rows}
    return storm.findings


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true", help="on a throwaway cluster")
    options = parser.parse_args()
    if not 0 <= options.kills < options.calls // _RUN_UP:
        parser.error(f"allow at least {_RUN_UP} calls between kills")
    started = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(run_postgres()) if options.postgres else ""
        found = asyncio.run(run_faults(folder, url, options.calls, options.kills, options.seed))
    outcomes = Counter(answer["outcome"] for _, answer in found.answers)
    print(f"{len(found.answers)} calls answered in {time.monotonic() - started:.0f} s:", end=" ")
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{found.kills} kills broke {found.broken} requests; {found.refusals[503]} got 503")
    print(f"{len(found.arrived)} writes reached the endpoint")
    for fault, count in found.faults().items():
        print(f"{count:>6} {fault}")
    sys.exit(any(found.faults().values()))


if __name__ == "__main__":
    main()
