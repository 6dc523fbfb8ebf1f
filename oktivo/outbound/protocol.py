"""aiohttp's side of one connection, made safe against an endpoint that breaks HTTP."""

import select
from contextlib import suppress
from time import monotonic

from aiohttp import ClientPayloadError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage

from oktivo.core.limits import MAX_REPLY_BYTES

_END_OF_HEAD = b"\r\n\r\n"
_PADDING = b"\0\t\r\n "


class GuardedProtocol(ResponseHandler):
    # None until it has carried a reply.
    idle_since: float | None = None
    # aiohttp forgets its own reference when we close the connection.
    _body: StreamReader | None = None
    # How much of the body its `Content-Length` still promises.
    _due: int | None = None
    # Whether a body went on past that length, as when a server counts characters for bytes.
    has_overrun = False

    def data_received(self, data: bytes) -> None:
        # aiohttp drops a head that junk follows in the same read, as a body does after a 204.
        while self._body is None and (end := data.find(_END_OF_HEAD)) >= 0:
            end += len(_END_OF_HEAD)
            super().data_received(data[:end])
            data = data[end:]
        if self._due is not None:
            surplus = data[self._due :].strip(_PADDING)
            self._due = max(self._due - len(data), 0)
            if surplus and not surplus.startswith(b"HTTP/"):
                self.has_overrun = True
                self.force_close()
        super().data_received(data)

    def feed_data(self, data: tuple[RawResponseMessage, StreamReader], size: int = 0) -> None:
        head, body = data
        # An interim reply is followed by the real one, and a stray one changes nothing.
        if self._body is None and head.code >= 200 and head.code not in (204, 304):
            length = head.headers.get("Content-Length", "")
            if length.isdecimal() and not head.chunked:
                self._due = int(length) - body.total_bytes
        if head.code >= 200 or head.code == 101:
            self._body = body
        super().feed_data(data, size)

    def rest(self) -> None:
        """Marks the connection idle. Any byte that arrives now sets `should_close`.

        With a parser, aiohttp would queue stray replies without limit.
        """
        self.idle_since = monotonic()
        self._body = self._parser = self._due = None

    def is_silent(self) -> bool:
        """Whether it is open and idle. The kernel hears of a close before the loop does."""
        if self.transport is None or self.transport.is_closing() or self.should_close:
            return False
        with suppress(OSError, ValueError, TypeError):
            poller = select.poll()
            poller.register(self.transport.get_extra_info("socket"), select.POLLIN)
            return not poller.poll(0)
        return False

    def connection_lost(self, exc: BaseException | None) -> None:
        # Only the endpoint's own close can mark the end of a body, and a reset is none (RFC 9112).
        if self.transport is None or exc is not None:
            self._fail_body()
        elif self._body is not None and not self._body.is_eof():
            # aiohttp is about to drop its parser, with all that it hasn't passed on yet.
            self._body.set_read_chunk_size(MAX_REPLY_BYTES)
            super().data_received(b"")
        super().connection_lost(exc)
        # After a malformed chunk, aiohttp leaves the reader waiting.
        self._fail_body()
        self._body = None

    def _fail_body(self) -> None:
        if self._body is not None and not self._body.is_eof():
            self._body.set_exception(ClientPayloadError())


def protocol_of(connection: Connection) -> GuardedProtocol:
    protocol = connection.protocol
    assert isinstance(protocol, GuardedProtocol)
    return protocol
