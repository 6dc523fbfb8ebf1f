"""A real MCP server, built on the official SDK."""

import json
import socket
import threading
from typing import Annotated, Any

import uvicorn
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

from tests.support.servers import wait_for


class Booking(BaseModel):
    slot: str
    region: str
    note: Any


class Diary:
    """With `handshake_only` it turns away the stateless revision, as a server before it does."""

    def __init__(self, *, handshake_only, json_response):
        self.handshake_only, self.json_response = handshake_only, json_response
        self.methods, self.bookings = [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/mcp"

    def __enter__(self):
        self._app = self._build()
        config = uvicorn.Config(self._watch, interface="asgi3", log_config=None, ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()
        wait_for(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    def _build(self):
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
        from mcp_types import ToolAnnotations

        diary = MCPServer("Diary", log_level="CRITICAL")

        @diary.tool("diary.findSlots", annotations=ToolAnnotations(read_only_hint=True))
        def find_slots(day: str) -> list[str]:
            """Lists the free slots of a day."""
            return [f"{day} 09:00", f"{day} 14:30"]

        @diary.tool(title="Book a slot")
        def book(
            slot: Annotated[str, Field(description="Such as S7")],
            region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "",
            note: Any = None,
        ) -> Booking:
            """Books a slot."""
            if slot == "taken":
                raise ToolError("That slot is taken. The next is 14:30")
            self.bookings.append(slot)
            return Booking(slot=slot, region=region, note=note)

        return diary.streamable_http_app(json_response=self.json_response)

    async def _watch(self, scope, receive, send):
        async def note():
            message = await receive()
            if message.get("body"):
                self.methods.append(json.loads(message["body"]).get("method"))
            return message

        headers = dict(scope.get("headers", ()))
        if scope.get("method") == "POST":
            self.last_session = headers.get(b"mcp-session-id")
        if self.handshake_only and headers.get(b"mcp-protocol-version") == b"2026-07-28":
            await PlainTextResponse("Unsupported protocol version", 400)(scope, receive, send)
        else:
            await self._app(scope, note, send)
