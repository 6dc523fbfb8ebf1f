"""The second organization. It has a process of its own, so that making the load doesn't slow it."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing import get_context
from multiprocessing.connection import Connection

from aiohttp import web

from benchmarks.endpoint import REPLY
from benchmarks.tenants.client import Account, Client, open_client

_READS_PER_SECOND = 50
_MOST_READS = 60 * _READS_PER_SECOND
_LONGEST_WAIT_SECONDS = 60


@dataclass
class Reads:
    milliseconds: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def p99(self) -> float:
        return sorted(self.milliseconds)[math.ceil(len(self.milliseconds) * 0.99) - 1]


@dataclass(frozen=True)
class Bystander:
    pipe: Connection

    def start(self) -> None:
        self.pipe.send(None)

    def stop(self) -> Reads:
        self.pipe.send(None)
        return self.hear()

    def hear(self) -> Reads:
        if not self.pipe.poll(_LONGEST_WAIT_SECONDS):
            raise SystemExit("The second organization's process is stuck")
        reads: Reads = self.pipe.recv()
        return reads


@contextmanager
def run_bystander(account: Account) -> Iterator[Bystander]:
    context = get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=lambda: asyncio.run(_serve(account, theirs)), daemon=True)
    process.start()
    theirs.close()
    try:
        bystander = Bystander(ours)
        if failures := bystander.hear().failures:
            raise SystemExit(f"A quick read fails with no load: {dict(failures)}")
        yield bystander
    finally:
        process.kill()
        process.join()


async def _answer(_: web.BaseRequest) -> web.Response:
    return web.json_response(text=REPLY)


async def _serve(account: Account, pipe: Connection) -> None:
    async with open_client(account, _answer) as client:
        agent, reads = await client.add_agent(await client.add_tool("/")), Reads()
        await _read(client, agent, reads)
        pipe.send(reads)
        while pipe.poll(_LONGEST_WAIT_SECONDS):
            pipe.recv()
            reads, started = Reads(), time.monotonic()
            # A read is sent on time whether or not those before it have been answered.
            async with asyncio.TaskGroup() as tasks:
                for number in range(1, _MOST_READS):
                    tasks.create_task(_read(client, agent, reads))
                    await asyncio.sleep(started + number / _READS_PER_SECOND - time.monotonic())
                    if pipe.poll():
                        break
            pipe.recv()
            pipe.send(reads)


async def _read(client: Client, agent: str, reads: Reads) -> None:
    started = time.perf_counter()
    if (ending := await client.invoke(agent)) != "succeeded":
        reads.failures[ending] += 1
    reads.milliseconds.append((time.perf_counter() - started) * 1000)
