"""uvicorn's HTTP protocol, made to close a connection whose client has stalled.

uvicorn times only the wait between requests. It would wait for ever for a first request, for the
rest of one, or for a client to read its answer.
"""

import asyncio
import re
from typing import ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from oktivo.config.open_files import most_connections

# Checks are counted in place of seconds, so that a pause of ours isn't held against the client.
_CHECK_SECONDS = 5
_CHECKS_TO_CLOSE = 6
# Less than this is a trickle, which only keeps the connection open.
_PROGRESS_BYTES = 16 * 1024
_LARGEST_HEAD_BYTES = 256 * 1024
_PROMISES_BODY = re.compile(rb"\r\ncontent-length: [1-9]")


class _Outlet:
    """One response's transport, which sends a head together with the start of its body.

    uvicorn writes them apart, which costs a second packet and wakes the client twice.
    """

    __slots__ = ("_head", "_is_first", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._is_first = transport, b"", True

    def close(self) -> None:
        self._transport.close()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def write(self, data: bytes) -> None:
        is_head, self._is_first = self._is_first, False
        # A stream has no length, and its first piece may be long in coming.
        if is_head and _PROMISES_BODY.search(data):
            self._head = data
            return
        data, self._head = self._head + data, b""
        self._transport.write(data)


class WatchedProtocol(HttpToolsProtocol):
    # Connections with no request under way, the longest waiting first.
    _unused: ClassVar[dict["WatchedProtocol", None]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._awaits_head, self._awaits_body = True, False
        # Bytes since the last progress, and checks that have found none.
        self._received = self._strikes = self._unsent = 0
        self._idle_checks = 0
        if self._unused and len(self.connections) > most_connections():
            next(iter(self._unused))._drop()
        self._unused[self] = None
        self._check_timer = self.loop.call_later(_CHECK_SECONDS, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._check_timer.cancel()
        self._unused.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Even a blank line, which begins no request, ends the long wait between requests.
        self._awaits_head = not self._awaits_body
        self._received += len(data)
        super().data_received(data)
        if self._awaits_head and self._received > _LARGEST_HEAD_BYTES:
            self._drop()
        elif self._awaits_body and self._received >= _PROGRESS_BYTES:
            self._received = self._strikes = 0

    def on_message_begin(self) -> None:
        self._awaits_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._awaits_head, self._awaits_body = False, True
        # The body gets its own time, however long the connection was open beforehand.
        self._strikes = 0
        self._unused.pop(self, None)
        super().on_headers_complete()
        if self.scope["method"] != "HEAD":
            self.cycle.transport = cast(asyncio.Transport, _Outlet(self.transport))

    def on_message_complete(self) -> None:
        self._awaits_body = False
        self._received = self._strikes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_checks = 0
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
            return
        # uvicorn would also start a timer, for the next request to cancel. `_check` does its job.
        self.flow.resume_reading()
        if not self._unsent_bytes():
            self._unused[self] = None

    def _check(self) -> None:
        unsent = self._unsent_bytes()
        is_not_reading = unsent > 0 and unsent == self._unsent
        is_answering = self.cycle is not None and not self.cycle.response_complete
        is_awaited = self._awaits_body or (self._awaits_head and not is_answering)
        is_not_sending = is_awaited and not self.flow.read_paused
        self._unsent = unsent
        self._strikes = self._strikes + 1 if is_not_reading or is_not_sending else 0
        self._idle_checks = 0 if is_answering or is_awaited else self._idle_checks + 1
        if self._strikes >= _CHECKS_TO_CLOSE:
            self._drop()
        elif not unsent and (self._idle_checks - 1) * _CHECK_SECONDS >= self.timeout_keep_alive:
            self.transport.close()
        else:
            self._check_timer = self.loop.call_later(_CHECK_SECONDS, self._check)

    def _unsent_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    def _drop(self) -> None:
        self._unused.pop(self, None)
        # `close` would wait for the client to read what is unsent.
        self.transport.abort()
