"""An endpoint in the benchmark's own process, for runs that count only the server's CPU time."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from benchmarks.endpoint import REPLY
from benchmarks.ports import free_port


async def _answer(_: web.BaseRequest) -> web.Response:
    return web.json_response(text=REPLY)


@asynccontextmanager
async def answer_on_loopback(
    answer: Callable[[web.BaseRequest], Awaitable[web.Response]] = _answer,
) -> AsyncIterator[str]:
    """Gives its URL."""
    port, runner = free_port(), web.ServerRunner(web.Server(answer))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()
