"""Runs a scenario on a sender of its own."""

import asyncio
import socket
import time

from aiohttp.abc import AbstractResolver

from oktivo.core.http import PreparedRequest
from oktivo.outbound.addresses import AddressPolicy
from oktivo.outbound.sender import Sender, SendError
from tests.support.moved_time import Stopwatch


class StubResolver(AbstractResolver):
    """Gives each list of addresses in turn."""

    def __init__(self, *answers, delay=0):
        self.answers = iter(answers)
        self.delay = delay

    async def resolve(self, host, port=0, family=0):
        await asyncio.sleep(self.delay)
        common = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{"host": address, **common} for address in next(self.answers)]

    async def close(self):
        pass


def with_sender(scenario, allowed=("127.0.0.1",), run=asyncio.run, **options):
    async def main():
        sender = Sender(AddressPolicy(allowed), **options)
        try:
            return await scenario(sender)
        finally:
            await sender.close()

    return run(main())


async def send(sender, url, method="GET", *, within=20, listen=0, resendable=False, **fields):
    """The reply, or the error."""
    send_by = time.monotonic() + within
    try:
        return await sender.send(
            PreparedRequest(method, url, **fields),
            send_by=send_by,
            answer_by=send_by + listen,
            resendable=resendable,
        )
    except SendError as error:
        return error


async def hurried(work, once):
    """Awaits `work`. From when `once()` is true, a second passes each hundredth of one."""
    with Stopwatch() as stopwatch:
        task = asyncio.ensure_future(work)
        while not task.done():
            await asyncio.sleep(0.01)
            stopwatch.advance(1 if once() else 0)
        return task.result()


def send_one(*args, **options):
    return with_sender(lambda sender: send(sender, *args, **options))


def facts(error):
    return error.code, error.sent, error.status
