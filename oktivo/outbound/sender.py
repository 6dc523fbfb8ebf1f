"""The one way out: a request goes once, to an allowed address, within its time and size.

A failure is always a `SendError`, which says whether the endpoint may have got the request.
"""

import asyncio
import re
from itertools import chain
from ssl import SSLContext
from time import monotonic

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.http import HttpProcessingError
from yarl import URL

from oktivo.core.http import PreparedRequest, Reply
from oktivo.core.limits import MAX_REPLY_BYTES
from oktivo.core.origins import split_url
from oktivo.outbound.addresses import AddressPolicy, Target
from oktivo.outbound.connector import (
    Exchange,
    GuardedConnector,
    SystemResolver,
    current_exchange,
    loop_time,
)
from oktivo.outbound.failures import SendError, explain

__all__ = ["IncomingReply", "SendError", "Sender"]

_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError, ValueError)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# Some endpoints send cookies and policies far past aiohttp's 8 KB.
_MAX_HEADER_BYTES = 64 * 1024


class IncomingReply:
    """A reply whose head has arrived. Close it when done."""

    def __init__(self, response: aiohttp.ClientResponse, answer_by: float, max_bytes: int) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._answer_by = answer_by
        self._max_bytes = max_bytes
        self._size = 0

    async def read_chunk(self) -> bytes:
        """The next piece of the decompressed body, or nothing at its end."""
        content = self._response.content
        try:
            if content.is_eof():
                chunk = content.read_nowait()
            else:
                async with asyncio.timeout_at(loop_time(self._answer_by)):
                    if self._size:
                        # aiohttp inflates a piece for each read, and would never let others run.
                        await asyncio.sleep(0)
                    chunk = await content.readany()
        except _FAILURES as error:
            raise explain(error, sent=True, status=self.status) from None
        self._size += len(chunk)
        if self._size > self._max_bytes:
            detail = f"The endpoint's reply is larger than {self._max_bytes:,} bytes"
            raise SendError("response_too_large", detail, sent=True, status=self.status)
        return chunk

    def close(self) -> None:
        # A connection whose reply was read to the end is back in the pool already.
        self._response.close()


class Sender:
    """Belongs to the event loop that it was made in. Times are `time.monotonic()` values."""

    def __init__(
        self,
        policy: AddressPolicy,
        *,
        resolver: AbstractResolver | None = None,
        ssl: SSLContext | None = None,
    ) -> None:
        self._policy = policy
        self._resolver = resolver or SystemResolver()
        self._connector = GuardedConnector(policy, self._resolver, ssl)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Oktivo"},
            skip_auto_headers=["Content-Type"],
            timeout=aiohttp.ClientTimeout(),
            middlewares=[_forbid_resend],
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()
        await self._resolver.close()

    async def send(
        self,
        request: PreparedRequest,
        *,
        send_by: float,
        answer_by: float,
        resendable: bool,
        max_bytes: int = MAX_REPLY_BYTES,
    ) -> Reply:
        """Write the request by `send_by` or never, then listen until `answer_by`.

        A `resendable` request is sent once more if a reused connection turns out to be dead.
        """
        incoming = await self.open(
            request,
            send_by=send_by,
            answer_by=answer_by,
            resendable=resendable,
            max_bytes=max_bytes,
        )
        body = bytearray()
        try:
            while chunk := await incoming.read_chunk():
                body += chunk
        finally:
            incoming.close()
        header = incoming.headers.get
        return Reply(
            incoming.status, bytes(body), header("Content-Type", ""), header("Retry-After", "")
        )

    async def open(
        self,
        request: PreparedRequest,
        *,
        send_by: float,
        answer_by: float,
        resendable: bool,
        max_bytes: int = MAX_REPLY_BYTES,
    ) -> IncomingReply:
        """Like `send`, but returns once the reply's head is in."""
        target, url = self._check(request)
        if self._session.closed:
            raise SendError("connection_failed", "The server is shutting down", sent=False)
        timer = asyncio.timeout_at(loop_time(send_by))
        exchange = Exchange(target, send_by, answer_by, resendable, timer)
        token = current_exchange.set(exchange)
        try:
            async with timer:
                response = await self._request(request, url, exchange)
        except _FAILURES as error:
            dial_failed = isinstance(error, aiohttp.ClientConnectorError)
            cause = exchange.blocked if exchange.blocked and dial_failed else error
            raise explain(cause, sent=exchange.sent) from None
        finally:
            current_exchange.reset(token)
        return IncomingReply(response, answer_by, max_bytes)

    def _check(self, request: PreparedRequest) -> tuple[Target, URL]:
        try:
            origin, rest = split_url(request.url)
            target = self._policy.check_origin(origin)
        except ValueError as error:
            raise SendError("blocked_url", str(error), sent=False) from None
        if request.allowed_origins is not None and origin not in request.allowed_origins:
            detail = f"The credentials in this request may not be sent to {origin}"
            raise SendError("blocked_url", detail, sent=False)
        # aiohttp would refuse these too, but only once we count the request as sent.
        if _CONTROL.search("".join([rest, *chain.from_iterable(request.headers)])):
            detail = "The URL or a header holds a character that HTTP can't carry"
            raise SendError("connection_failed", detail, sent=False)
        return target, URL(origin + rest, encoded=True)

    async def _request(
        self, request: PreparedRequest, url: URL, exchange: Exchange
    ) -> aiohttp.ClientResponse:
        while True:
            try:
                return await self._session.request(
                    request.method,
                    url,
                    headers=request.headers,
                    data=request.body,
                    allow_redirects=False,
                )
            except _Dropped as dropped:
                if dropped.answered or not exchange.reused:
                    raise
                self._connector.distrust(exchange.target)
                if not exchange.resendable or monotonic() >= exchange.send_by:
                    raise


class _Dropped(aiohttp.ClientError):
    def __init__(self, *, answered: bool) -> None:
        self.answered = answered


async def _forbid_resend(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends GET, PUT and DELETE again when it sees these errors, so it must not."""
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise
    except aiohttp.ServerDisconnectedError as error:
        # In place of its text, the error holds whatever part of a reply had arrived.
        raise _Dropped(answered=not isinstance(error.message, str)) from None
    except aiohttp.ClientConnectionError as error:
        if isinstance(error, TimeoutError):
            raise
        raise _Dropped(answered=False) from None
