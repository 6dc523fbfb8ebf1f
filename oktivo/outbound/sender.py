"""The only HTTP sender: a request goes once, to an allowed address, within its time and size.

A failure is always a `SendError`, which says whether the endpoint may have got the request.
"""

import re
from functools import partial
from itertools import chain
from ssl import SSLContext
from time import monotonic

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from oktivo.core.http import PreparedRequest, Reply
from oktivo.core.limits import MAX_REPLY_BYTES
from oktivo.core.origins import origin_of, split_url
from oktivo.outbound.addresses import AddressPolicy, Target
from oktivo.outbound.connector import Exchange, GuardedConnector, SystemResolver
from oktivo.outbound.failures import FAILURES, SendError, explain
from oktivo.outbound.wire import IncomingReply, ask

__all__ = ["IncomingReply", "SendError", "Sender"]

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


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

    async def close(self) -> None:
        await self._connector.spares.close()
        await self._connector.close()
        await self._resolver.close()

    def warm(self, url: str, owner: str, until: float) -> None:
        """Keeps a connection to the URL's host ready, and sends nothing on it.

        Only over https. Without a handshake, nothing shows that a server has room for a spare.
        """
        if self._policy.may_warm(url) and not self._connector.closed:
            target = self._policy.check_origin(origin := origin_of(url))
            if target.secure:
                dial = partial(self._connector.dial_spare, origin, target)
                self._connector.spares.want(target, owner, until, dial)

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
        try:
            body = await incoming.read_all()
        finally:
            incoming.close()
        header = incoming.headers.get
        return Reply(
            incoming.status,
            body,
            header("Content-Type", ""),
            header("Retry-After", ""),
            incoming.is_cut,
            incoming.headers,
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
        origin, target, url = self._check(request)
        if self._connector.closed:
            raise SendError("connection_failed", "The server is shutting down", sent=False)
        exchange = Exchange(origin, target, send_by, resendable)
        host, path = url.host_port_subcomponent or "", url.raw_path_qs
        try:
            while True:
                connection = await self._connector.take(exchange)
                try:
                    reply = await ask(connection, request, host, path, answer_by, max_bytes)
                except aiohttp.ClientConnectionError as error:
                    if not exchange.reused or _was_partly_answered(error):
                        raise
                    pool = self._connector.spares if exchange.has_spare else self._connector
                    pool.distrust(target)
                    if not resendable or monotonic() >= send_by or self._connector.closed:
                        raise
                else:
                    if exchange.has_spare or not exchange.reused:
                        self._connector.note_first_reply(target, keeps_alive=reply.keeps_alive)
                    return reply
        except FAILURES as error:
            dial_failed = isinstance(error, aiohttp.ClientConnectorError)
            cause = exchange.blocked if exchange.blocked and dial_failed else error
            raise explain(cause, sent=exchange.sent) from None

    def _check(self, request: PreparedRequest) -> tuple[str, Target, URL]:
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
        return origin, target, URL(origin + rest, encoded=True)


def _was_partly_answered(error: aiohttp.ClientConnectionError) -> bool:
    # In place of its text, the error holds whatever part of a reply had arrived.
    return isinstance(error, aiohttp.ServerDisconnectedError) and not isinstance(error.message, str)
