"""Mixed calls with resends, against a flaky endpoint, while the servers are killed in turn.

    python -m benchmarks.faults [--calls 20000] [--kills 20] [--minutes 10] [--postgres]

The mix has read-backs, background writes, erasures and token renewals. It fails if a write is sent
twice or unrecorded, if an answered call has no true log row, or if a secret is stored in clear.
"""

import asyncio
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout, web

from benchmarks.fault_findings import SECRET, Answer, Findings
from benchmarks.instance import OKTIVO, make_environment, make_key
from benchmarks.ports import free_port
from benchmarks.processes import run_postgres

_AT_ONCE = 32
# How many calls go out between both servers being up and one being killed.
_RUN_UP = 3 * _AT_ONCE
_FATES = {
    **{"answers": 80, "dawdles": 6, "drops": 4, "fails": 4},
    **{"throttles": 3, "wants a new token": 1, "stalls": 2},
}
_PLAYS = {
    **{"read": 30, "write": 15, "resend": 12, "race": 8, "repeat": 8},
    **{"read_back": 8, "background": 10, "signed_in": 6, "erasure": 3},
}
# How many calls a play makes, at least, if not two.
_CALLS = {"read": 1, "write": 1, "read_back": 3}
_TOKEN_SECONDS = 2

_Call = Callable[..., Coroutine[Any, Any, Answer]]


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
        self._tools: dict[str, str] = {}
        self._client: dict[str, str] = {}

    async def answer(self, request: web.BaseRequest) -> web.Response:
        """The flaky endpoint. It echoes the secrets that it is sent."""
        if request.path == "/token":
            return self._issue_token((await request.post()).get("refresh_token"))
        fate, found = self._draw(_FATES), self.findings
        if status := {"throttles": 429, "wants a new token": 401}.get(fate):
            # The only answers after which a write may be sent again.
            return web.json_response({}, status=status)
        sent = await request.json() if request.method == "POST" else dict(request.query)
        if request.method == "POST":
            found.arrived[sent["ref"]] += 1
            found.sent_unagreed += sent["ref"] in found.unagreed
            if len(found.arrived) == 1:
                # By chance alone, a short run often has no call that fails for certain.
                return web.json_response({}, status=422)
            found.booked[sent["ref"]] += fate != "fails"
        await asyncio.sleep({"dawdles": 0.1, "stalls": 1.2}.get(fate, 0))
        if fate == "drops" and request.transport:
            request.transport.abort()
        echo = {"seen": request.headers["Authorization"], "note": f"Got {sent['pin']}"}
        return web.json_response(echo, status=500 if fate == "fails" else 200)

    def _issue_token(self, refresh_token: object) -> web.Response:
        self.findings.renewals += 1
        tokens = {"access_token": self._make_secret(), "expires_in": _TOKEN_SECONDS}
        if refresh_token:
            self.findings.refresh_tokens[str(refresh_token)] += 1
            tokens["refresh_token"] = self._make_secret()
        return web.json_response(tokens)

    async def add_tools(self, endpoint: str) -> None:
        agent = await self._send("POST", "agents", {"name": "Faults"})
        self._agent = agent["data"]["agentId"]
        self._client = {
            "type": "oauth2",
            "tokenUrl": f"{endpoint}/token",
            "clientId": "faults",
            "clientSecret": self._make_secret(),
            "clientAuth": "body",
        }
        text = {"type": "string", "description": "Some text"}
        common = {
            "agentId": self._agent,
            "toolDescription": "Calls the flaky endpoint",
            "parameterSchema": {"type": "object", "properties": {"ref": text, "pin": text}},
            "sensitiveParams": ["pin"],
            "baseUrl": endpoint,
            "method": "POST",
            "auth": {"type": "bearer", "token": self._make_secret()},
            "timeoutMs": 1000,
            "effect": "write",
            "retryOnFailure": True,
            "maxRetries": 2,
            "repeatWindowMs": 600_000,
        }
        tools: dict[str, dict[str, Any]] = {
            "read": {"method": "GET", "effect": "read", "auth": self._client},
            "write": {},
            "read_back": {"readBack": "Shall I book {{ref}}?"},
            "background": {"answerAfterMs": 0, "auth": self._client},
            "signed_in": {},
        }
        for name, fields in tools.items():
            tool = await self._send("POST", "dynamic-tools", common | fields | {"toolName": name})
            self._tools[name] = tool["data"]["toolId"]
        await self._sign_in()

    async def _sign_in(self) -> None:
        """Each refresh token works once, so a kill during a renewal ends the sign-in."""
        auth = self._client | {
            "grant": "authorization_code",
            "authorizeUrl": self._client["tokenUrl"],
            "refreshToken": self._make_secret(),
        }
        await self._send("PATCH", f"dynamic-tools/{self._tools['signed_in']}", {"auth": auth})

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
                    sent += _CALLS.get(play, 2)
                if stretch <= kills:
                    victim = self._servers[stretch % 2]
                    victim.kill()
                    self.findings.kills += 1
                    restart = tasks.create_task(self._restart(victim))

    async def _restart(self, server: _Server) -> None:
        await server.start(self._http)
        await self._sign_in()

    async def _play(self, play: str, number: int) -> None:
        tool = play if play in self._tools else "write"
        ref = f"{tool}-{number}"
        call = partial(self._call, tool, ref)
        if play == "race":
            await asyncio.gather(call(), call())
        elif play == "read_back":
            await self._read_back(ref, call)
        elif play == "erasure":
            await self._erase(ref, call)
        else:
            first = await call()
            if play in ("resend", "signed_in"):
                await call()
            elif play in ("repeat", "background"):
                self.findings.repeated.add(ref)
                await call(callId=f"{ref}-again")
            if first.outcome == "pending":
                route = f"agents/{self._agent}/calls/{first.log_id}?wait=5"
                self._note(ref, await self._send("GET", route))

    async def _read_back(self, ref: str, call: _Call) -> None:
        self.findings.unagreed.add(ref)
        await call(turn=1)
        said = self._draw({"Yes": 3, "No": 1})
        if said == "Yes":
            self.findings.unagreed.remove(ref)
        await asyncio.gather(*(call(turn=2, callerSaid=said) for _ in range(2)))

    async def _erase(self, ref: str, call: _Call) -> None:
        """Erases after a write, or during it. Its resend must then be logged, and not be sent."""
        route, found = f"agents/{self._agent}/conversations/{ref}", self.findings
        found.erased.add(ref)
        if self._random.random() < 0.5:
            found.must_be_gone.add((await call()).log_id)
            await self._send("DELETE", route)
        else:
            during, _ = await asyncio.gather(call(), self._send("DELETE", route))
            found.may_be_gone.add(during.log_id)
        await call()

    async def _call(self, tool: str, ref: str, **fields: Any) -> Answer:
        arguments = {"ref": ref, "pin": f"{SECRET}pin-{ref}"}
        call = {"toolName": tool, "arguments": arguments, "callId": ref, "conversationId": ref}
        route = f"agents/{self._agent}/invoke"
        return self._note(ref, await self._send("POST", route, call | fields))

    def _note(self, ref: str, result: dict[str, Any]) -> Answer:
        answer = Answer(ref, result["logId"], sys.intern(result["outcome"]))
        self.findings.answers.append(answer)
        return answer

    async def _send(self, method: str, route: str, body: dict[str, Any] | None = None) -> Any:
        """Resends until it is answered, as an agent's server would."""
        problem = ""
        for _ in range(50):
            server = self._random.choice([server for server in self._servers if server.is_up])
            url = f"{server.url}/api/v1/{route}"
            try:
                async with self._http.request(method, url, json=body) as response:
                    if response.ok:
                        return await response.json()
                    self.findings.refusals[response.status] += 1
                    problem = await response.text()
            except ClientError:
                self.findings.broken += 1
            await asyncio.sleep(0.05)
        raise RuntimeError(f"{method} {route} was never answered. {problem}")

    def _make_secret(self) -> str:
        return SECRET + self._random.randbytes(8).hex()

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
    storm.findings.read_stored(env, folder)
    return storm.findings


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=10, help="after which the run fails")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true", help="on a throwaway cluster")
    options = parser.parse_args()
    if not 0 <= options.kills < options.calls // _RUN_UP:
        parser.error(f"allow at least {_RUN_UP} calls between kills")
    started = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(run_postgres()) if options.postgres else ""
        run = run_faults(folder, url, options.calls, options.kills, options.seed)
        try:
            found = asyncio.run(asyncio.wait_for(run, options.minutes * 60))
        except TimeoutError:
            raise SystemExit("A request or the whole run timed out: see --minutes") from None
    outcomes = Counter(answer.outcome for answer in found.answers)
    print(f"{len(found.answers)} calls answered in {time.monotonic() - started:.0f} s:", end=" ")
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{found.kills} kills broke {found.broken} requests; {found.refusals[503]} got 503")
    by_tool = Counter(ref.partition("-")[0] for ref in found.arrived)
    print(f"{len(found.arrived)} writes reached the endpoint:", end=" ")
    print(", ".join(f"{count} {tool}" for tool, count in by_tool.most_common()))
    print(f"{len(found.erased)} erasures, {found.renewals} token renewals,", end=" ")
    print(f"{len(found.refresh_tokens)} by refresh token, {found.masked_echoes} masked echoes")
    for fault, count in found.faults().items():
        print(f"{count:>6} {fault}")
    sys.exit(any(found.faults().values()))


if __name__ == "__main__":
    main()
