"""aiohttp's side of one connection, made safe against an endpoint that breaks HTTP."""

from time import monotonic

from aiohttp import ClientPayloadError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage

from oktivo.core.limits import MAX_REPLY_BYTES

_END_OF_HEAD = b"\r\n\r\n"


class GuardedProtocol(ResponseHandler):
    # None until it has carried a reply.
    idle_since: float | None = None
    # aiohttp forgets its own reference when we close the connection.
    _body: StreamReader | None = None

    def data_received(self, data: bytes) -> None:
        # aiohttp drops a head that junk follows in the same read, as a body does after a 204.
        if self._body is None and (end := data.find(_END_OF_HEAD)) >= 0:
            end += len(_END_OF_HEAD)
            super().data_received(data[:end])
            data = data[end:]
        super().data_received(data)

    def feed_data(self, data: tuple[RawResponseMessage, StreamReader], size: int = 0) -> None:
        self._body = data[1]
        super().feed_data(data, size)

    def rest(self) -> None:
        """Between requests. Any byte that arrives now sets `should_close`.

        With a parser, aiohttp would queue stray replies without limit.
        """
        self.idle_since = monotonic()
        self._body = self._parser = None

    def connection_lost(self, exc: BaseException | None) -> None:
        # Only the endpoint's own close can mark the end of a body, and a reset is none (RFC 9112).
        if self.transport is None or exc is not None:
            self._fail_body()
        elif self._body is not None and not self._body.is_eof():
            # aiohttp is about to drop its parser, with all that it hasn't inflated yet.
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
