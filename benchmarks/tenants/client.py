"""An organization's client, and a loopback endpoint for its tools."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

import aiohttp
from aiohttp import web

_LONGEST_WAIT_SECONDS = 15


@dataclass(frozen=True)
class Account:
    port: int
    email: str
    password: str
    key: str


@dataclass(frozen=True)
class Client:
    account: Account
    session: aiohttp.ClientSession
    endpoint: str
    # Its own, since several loads may share an organization.
    tool_name: str = field(default_factory=lambda: f"work_{token_hex(4)}")

    async def add(self, path: str, /, **fields: Any) -> Any:
        async with self.session.post(path, json=fields) as reply:
            if not reply.ok:
                raise SystemExit(f"POST {path} was refused: {await reply.text()}")
            return (await reply.json())["data"]

    async def add_tool(self, path: str, **fields: Any) -> str:
        """A shared tool that calls this path of the endpoint."""
        tool = {"toolName": self.tool_name, "toolDescription": "Works", "method": "GET", **fields}
        made = await self.add("shared-tools", baseUrl=self.endpoint, path=path, **tool)
        return str(made["toolId"])

    async def add_agent(self, tool_id: str) -> str:
        """The path of a new agent that has this tool."""
        made = await self.add("agents", name="Front desk", linkedToolIds=[tool_id])
        return f"agents/{made['agentId']}"

    async def ask(self, method: str, path: str, **options: Any) -> str:
        """How it ended: a call's error or outcome, or else the HTTP status."""
        try:
            async with self.session.request(method, path, **options) as reply:
                if reply.ok and path.endswith("/invoke"):
                    result = await reply.json()
                    return str(result["error"] or result["outcome"])
                async for _ in reply.content.iter_any():
                    pass
                return str(reply.status)
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__

    async def invoke(self, agent: str, **fields: Any) -> str:
        return await self.ask(
            "POST", f"{agent}/invoke", json={"toolName": self.tool_name, **fields}
        )


@asynccontextmanager
async def open_client(
    account: Account, answer: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
) -> AsyncIterator[Client]:
    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    try:
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{account.port}/api/v1/",
            headers={"Authorization": f"Bearer {account.key}"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(_LONGEST_WAIT_SECONDS),
        ) as session:
            yield Client(account, session, f"http://127.0.0.1:{runner.addresses[0][1]}")
    finally:
        await runner.cleanup()
