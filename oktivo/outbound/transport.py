"""Lets an SDK that wants an httpx2 client send through the guard, like everything else."""

from collections.abc import AsyncIterator
from time import monotonic
from typing import cast

import httpx2

from oktivo.core.http import Method, PreparedRequest
from oktivo.outbound.sender import IncomingReply, Sender, SendError

# The sender frames and decompresses bodies, so what either side says about that no longer holds.
_FRAMING = {"accept-encoding", "content-encoding", "content-length", "transfer-encoding"}


class GuardedTransport(httpx2.AsyncBaseTransport):
    """`timeout` bounds each request as a whole, up to the last byte of a streamed reply."""

    def __init__(
        self, sender: Sender, *, allowed_origins: frozenset[str] | None, timeout: float
    ) -> None:
        self._sender = sender
        self._allowed_origins = allowed_origins
        self._timeout = timeout

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        deadline = monotonic() + self._timeout
        prepared = PreparedRequest(
            method=cast(Method, request.method),
            url=str(request.url),
            headers=tuple(h for h in request.headers.multi_items() if h[0] not in _FRAMING),
            body=await request.aread() or None,
            allowed_origins=self._allowed_origins,
        )
        try:
            reply = await self._sender.open(
                prepared, send_by=deadline, answer_by=deadline, resendable=False
            )
        except SendError as error:
            raise _translate(error) from error
        headers = [
            (name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape"))
            for name, value in reply.headers.items()
            if name.lower() not in _FRAMING
        ]
        return httpx2.Response(reply.status, headers=headers, stream=_Body(reply))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: IncomingReply) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._reply.read_chunk():
                yield chunk
        except SendError as error:
            self._reply.close()
            raise _translate(error) from error

    async def aclose(self) -> None:
        self._reply.close()


def _translate(error: SendError) -> httpx2.TransportError:
    if error.code == "timeout":
        return (httpx2.ReadTimeout if error.sent else httpx2.ConnectTimeout)(error.detail)
    return (httpx2.ReadError if error.sent else httpx2.ConnectError)(error.detail)
