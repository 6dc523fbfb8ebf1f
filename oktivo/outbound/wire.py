"""One request and its reply, on a connection that is already open.

This is aiohttp without its `ClientSession`, which costs a quarter of a call and whose work we
don't want: redirects, cookies, proxies, and sending GET, PUT and DELETE again by itself.
"""

import asyncio
from functools import partial

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage
from aiohttp.http_writer import _serialize_headers
from multidict import CIMultiDict

from oktivo.core.http import PreparedRequest
from oktivo.outbound.decompression import ACCEPTED, Inflater
from oktivo.outbound.failures import FAILURES, SendError, explain
from oktivo.outbound.protocol import GuardedProtocol, protocol_of

# What a socket surely takes in one write.
_SHORT_BODY_BYTES = 16 * 1024
_DEFAULT_HEADERS = CIMultiDict(
    {"Host": "", "User-Agent": "Oktivo", "Accept": "*/*", "Accept-Encoding": ACCEPTED}
)


class IncomingReply:
    """A reply whose head has arrived. Close it when done."""

    def __init__(
        self,
        connection: Connection,
        protocol: GuardedProtocol,
        head: RawResponseMessage,
        content: aiohttp.StreamReader,
        max_bytes: int,
    ) -> None:
        self.status = head.code
        self.headers = head.headers
        self.keeps_alive = not head.should_close
        self._connection = connection
        self._content = content
        self._max_bytes = max_bytes
        self._size = 0
        self._protocol = protocol
        self._inflater = Inflater(head.compression.lower()) if head.compression else None

    async def read_all(self) -> bytes:
        first = await self.read_chunk()
        if self._content.at_eof() and not self._inflater:
            return first
        body = bytearray(first)
        while chunk := await self.read_chunk():
            body += chunk
        return bytes(body)

    async def read_chunk(self) -> bytes:
        """The next piece of the decompressed body, or nothing at its end."""
        try:
            inflater = self._inflater
            chunk = await (self._inflate(inflater) if inflater else self._content.readany())
        except FAILURES as error:
            raise explain(error, sent=True, status=self.status) from None
        self._size += len(chunk)
        if self._size > self._max_bytes:
            detail = f"The endpoint's reply is larger than {self._max_bytes:,} bytes"
            raise SendError("response_too_large", detail, sent=True, status=self.status)
        return chunk

    async def _inflate(self, inflater: Inflater) -> bytes:
        if self._size:
            # A few bytes may inflate for long, and other calls must run meanwhile.
            await asyncio.sleep(0)
        while not (piece := inflater.read()):
            inflater.feed(packed := await self._content.readany())
            if not packed:
                break
        return piece

    @property
    def is_cut(self) -> bool:
        """Whether more came than its `Content-Length` said. Ask once the body is read."""
        return self._protocol.has_overrun

    def close(self) -> None:
        # A connection whose reply was read to the end is back in the pool already.
        self._connection.close()


async def ask(
    connection: Connection,
    request: PreparedRequest,
    host: str,
    path: str,
    answer_by: float,
    max_bytes: int,
) -> IncomingReply:
    """Writes the request, and waits for the reply's head. On failure it closes the connection."""
    protocol, body = protocol_of(connection), request.body or b""
    try:
        protocol.expect_reply(answer_by)
        if protocol.transport is None or protocol.transport.is_closing():
            raise aiohttp.ClientConnectionResetError
        start = _serialize_headers(f"{request.method} {path} HTTP/1.1", _headers(request, host))
        # Nothing waits for this to be sent, since an endpoint may answer before it has read it all.
        protocol.transport.write(start + body)
        head, content = await protocol.read()
        while 100 <= head.code < 200 and head.code != 101:
            head, content = await protocol.read()
    except BaseException:
        connection.close()
        raise
    content.on_eof(partial(_release, connection, protocol, head.code, len(body)))
    return IncomingReply(connection, protocol, head, content, max_bytes)


def _headers(request: PreparedRequest, host: str) -> CIMultiDict[str]:
    headers = _DEFAULT_HEADERS.copy()
    headers["Host"] = host
    headers.update(request.headers)
    if request.body is not None or request.method != "GET":
        headers["Content-Length"] = str(len(request.body or b""))
    return headers


def _release(
    connection: Connection, protocol: GuardedProtocol, status: int, body_bytes: int
) -> None:
    """Returns the connection to the pool, unless its request's body may still be unread."""
    transport = protocol.transport
    # TLS hides what is left to write, so a refusal of a long body is taken to have come early.
    refused_early = status >= 300 and body_bytes > _SHORT_BODY_BYTES
    if transport is None or transport.get_write_buffer_size() or refused_early or status == 101:
        connection.close()
    else:
        protocol.rest()
        connection.release()
