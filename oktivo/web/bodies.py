"""Reads a request's body. A large one is admitted, or refused, before it has all arrived."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from oktivo.core.errors import TooLarge

# uvicorn buffers this much before anyone asks for it.
_SMALL_BYTES = 64 * 1024
_LINGER_SECONDS = 30
_LINGER_SILENT_SECONDS = 2
# For all refused bodies together, since reading them takes time from live calls.
_DISCARDED_BYTES_PER_SECOND = 128 * 1024**2

_discard_turn = asyncio.Lock()


def header(scope: Scope, name: bytes) -> str:
    for key, value in scope["headers"]:
        if key == name:
            text: str = value.decode("latin-1")
            return text
    return ""


class Body:
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._scope, self._receive = scope, receive
        self._pieces: list[bytes] = []
        # As announced, or as received so far if that is more.
        self._size = int(header(scope, b"content-length") or 0)
        self._received, self._has_more = 0, True

    async def read(
        self, limit: int, admit: Callable[[Scope], AbstractAsyncContextManager[None]]
    ) -> bytes:
        """A large body is read inside `admit`, which may refuse it or make it wait."""
        await self._read_within(_SMALL_BYTES)
        if self._size > _SMALL_BYTES:
            if self._size <= limit:
                async with admit(self._scope):
                    await self._read_within(limit)
            if self._size > limit:
                raise TooLarge(
                    f"The request's body is larger than {limit // 1024**2} MB, the limit"
                )
        self._pieces = [b"".join(self._pieces)]
        return self._pieces[0]

    async def replay(self) -> Message:
        """`receive`, for an app that expects to read the body itself."""
        if not self._pieces:
            return await self._receive()
        return {"type": "http.request", "body": self._pieces.pop(), "more_body": False}

    async def refuse(self, answer: Response, send: Send) -> None:
        """Answers at once, but lets the client finish sending before the connection closes.

        Closing on unread data resets the connection, and the client would never see the answer.
        """
        if not self._has_more:
            await answer(self._scope, self._receive, send)
            return
        self._pieces.clear()
        headers = [*answer.raw_headers, (b"connection", b"close")]
        await send(
            {"type": "http.response.start", "status": answer.status_code, "headers": headers}
        )
        await send({"type": "http.response.body", "body": answer.body, "more_body": True})
        with suppress(TimeoutError, ClientDisconnect):
            async with asyncio.timeout(_LINGER_SECONDS):
                while self._has_more:
                    size = len(await asyncio.wait_for(self._next_piece(), _LINGER_SILENT_SECONDS))
                    async with _discard_turn:
                        await asyncio.sleep(size / _DISCARDED_BYTES_PER_SECOND)
        await send({"type": "http.response.body"})

    async def _read_within(self, limit: int) -> None:
        while self._has_more and self._size <= limit:
            self._pieces.append(await self._next_piece())

    async def _next_piece(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece: bytes = message.get("body", b"")
        self._received += len(piece)
        self._size = max(self._size, self._received)
        self._has_more = message.get("more_body", False)
        return piece
