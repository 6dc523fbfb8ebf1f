"""One request and its reply, on a connection that is already open.

This is aiohttp without its `ClientSession`, which costs a quarter of a call and whose work we
don't want: redirects, cookies, proxies, and sending GET, PUT and DELETE again by itself.
"""

import asyncio
from time import monotonic

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage, StreamWriter
from multidict import CIMultiDict

from oktivo.core.http import PreparedRequest
from oktivo.outbound.failures import FAILURES, SendError, explain

# Some endpoints send cookies and policies far past aiohttp's 8 KB.
_MAX_HEADER_BYTES = 64 * 1024
_DEFAULT_HEADERS = (("User-Agent", "Oktivo"), *aiohttp.ClientRequest.DEFAULT_HEADERS.items())


class IncomingReply:
    """A reply whose head has arrived. Close it when done."""

    def __init__(
        self,
        connection: Connection,
        head: RawResponseMessage,
        content: aiohttp.StreamReader,
        answer_by: float,
        max_bytes: int,
    ) -> None:
        self.status = head.code
        self.headers = head.headers
        self._connection = connection
        self._content = content
        self._answer_by = answer_by
        self._max_bytes = max_bytes
        self._size = 0
        content.on_eof(self._release)

    async def read_chunk(self) -> bytes:
        """The next piece of the decompressed body, or nothing at its end."""
        try:
            if self._content.is_eof():
                chunk = self._content.read_nowait()
            else:
                async with asyncio.timeout(self._answer_by - monotonic()):
                    if self._size:
                        # aiohttp inflates a piece for each read, and would never let others run.
                        await asyncio.sleep(0)
                    chunk = await self._content.readany()
        except FAILURES as error:
            raise explain(error, sent=True, status=self.status) from None
        self._size += len(chunk)
        if self._size > self._max_bytes:
            detail = f"The endpoint's reply is larger than {self._max_bytes:,} bytes"
            raise SendError("response_too_large", detail, sent=True, status=self.status)
        return chunk

    def close(self) -> None:
        # A connection whose reply was read to the end is back in the pool already.
        _hang_up(self._connection)

    def _release(self) -> None:
        if _is_still_writing(self._connection):
            _hang_up(self._connection)
        else:
            self._connection.release()


async def ask(
    connection: Connection,
    request: PreparedRequest,
    host: str,
    path: str,
    answer_by: float,
    max_bytes: int,
) -> IncomingReply:
    """Writes the request, and waits for the reply's head. On failure it closes the connection."""
    loop, protocol = asyncio.get_running_loop(), connection.protocol
    assert protocol is not None
    timer = loop.call_later(answer_by - monotonic(), protocol.set_exception, TimeoutError())
    try:
        protocol.set_response_params(read_until_eof=True, max_field_size=_MAX_HEADER_BYTES)
        writer = StreamWriter(protocol, loop)
        await writer.write_headers(f"{request.method} {path} HTTP/1.1", _headers(request, host))
        # Not drained: an endpoint may answer before it has read the whole body.
        await writer.write(request.body or b"", drain=False)
        head, content = await protocol.read()
        while 100 <= head.code < 200 and head.code != 101:
            head, content = await protocol.read()
    except BaseException:
        _hang_up(connection)
        raise
    finally:
        timer.cancel()
    return IncomingReply(connection, head, content, answer_by, max_bytes)


def _headers(request: PreparedRequest, host: str) -> CIMultiDict[str]:
    headers = CIMultiDict([("Host", host), *_DEFAULT_HEADERS])
    headers.update(request.headers)
    if request.body is not None or request.method != "GET":
        headers["Content-Length"] = str(len(request.body or b""))
    return headers


def _is_still_writing(connection: Connection) -> bool:
    transport = connection.transport
    return transport is not None and transport.get_write_buffer_size() > 0


def _hang_up(connection: Connection) -> None:
    # A plain close would wait, for good if need be, to write the rest of the request.
    if connection.protocol is not None and _is_still_writing(connection):
        connection.protocol.abort()
    connection.close()
