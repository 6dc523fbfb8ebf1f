"""aiohttp's side of one connection, made safe against an endpoint that breaks HTTP."""

import asyncio
import math
import select
from contextlib import suppress
from time import monotonic

from aiohttp import ClientPayloadError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage

from oktivo.core.limits import MAX_REPLY_BYTES

# Some endpoints send cookies and policies far past aiohttp's 8 KB.
_MAX_HEADER_BYTES = 64 * 1024
_END_OF_HEAD = b"\r\n\r\n"
_PADDING = b"\0\t\r\n "


class GuardedProtocol(ResponseHandler):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        # None until it has carried a reply.
        self.idle_since: float | None = None
        # aiohttp forgets its own reference when we close the connection.
        self._body: StreamReader | None = None
        # How much of the body its `Content-Length` still promises.
        self._due: int | None = None
        # Whether a body went on past that length, as when a server counts characters for bytes.
        self.has_overrun = False
        self._has_paused = False
        self._answer_by = self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None

    def expect_reply(self, answer_by: float) -> None:
        """Readies it for one reply, whose reading fails if it hasn't all come by then."""
        self.set_response_params(
            read_until_eof=True, auto_decompress=False, max_field_size=_MAX_HEADER_BYTES
        )
        self._answer_by = answer_by
        # A timer for each request would be a fiftieth of a call, so an earlier one is left to run.
        if answer_by < self._alarm_at:
            self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, self._answer_by
        if self._alarm_at < math.inf:
            self._alarm = self._loop.call_later(self._alarm_at - monotonic(), self._on_alarm)

    def _on_alarm(self) -> None:
        if self._answer_by <= self._alarm_at:
            self._answer_by = math.inf
            self.set_exception(TimeoutError())
            self._fail_body(TimeoutError)
        self._set_alarm()

    def close(self) -> None:
        # A plain close would wait to write the rest of the request, and for TLS's goodbye.
        self.abort()

    def pause_reading(self) -> None:
        self._has_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp calls this after each read, and would run its parser on nothing. Once it has been
        # paused, the parser may stop again by itself.
        if self._has_paused:
            super().resume_reading(resume_parser)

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
        self.idle_since, self._answer_by = monotonic(), math.inf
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
        self._body, self._answer_by = None, math.inf
        self._set_alarm()

    def _fail_body(self, cause: type[Exception] = ClientPayloadError) -> None:
        if self._body is not None and not self._body.is_eof():
            self._body.set_exception(cause())


def protocol_of(connection: Connection) -> GuardedProtocol:
    protocol = connection.protocol
    assert isinstance(protocol, GuardedProtocol)
    return protocol
