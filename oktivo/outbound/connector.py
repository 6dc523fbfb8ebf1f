"""Hands each request a connection that is allowed, and that is not about to be closed.

An endpoint may close an idle connection at any moment. A write that crosses with that close can't
be told from one that was carried out, so it would end as `unknown`. A write therefore reuses a
connection only when its socket is still open, and it has been idle for at most half as long as
that endpoint has been seen to keep one.
"""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from ipaddress import ip_address
from ssl import SSLContext
from time import monotonic
from typing import cast

from aiohttp import AddrInfoType, ClientRequest, ClientTimeout, TCPConnector
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL

from oktivo.outbound.addresses import AddressPolicy, Blocked, Target
from oktivo.outbound.file_limit import most_idle_sockets
from oktivo.outbound.protocol import GuardedProtocol, protocol_of
from oktivo.outbound.spares import Spares

_KEEPALIVE_SECONDS = 15
# How long one connection is watched, once per endpoint, to learn whether it closes after replying.
_PROBATION_SECONDS = 0.05
_NO_TIMEOUT = ClientTimeout()


@dataclass(slots=True)
class Exchange:
    """One request's progress, shared between the sender and the connector."""

    origin: str
    target: Target
    send_by: float
    resendable: bool
    sent: bool = False
    # Whether its connection had been waiting, and whether that was a spare.
    reused: bool = False
    has_spare: bool = False
    blocked: Blocked | None = None


# aiohttp passes no state of ours to a dial or a socket factory.
_current_exchange: ContextVar[Exchange] = ContextVar("exchange")


@dataclass(slots=True)
class _Habits:
    # The longest that the endpoint has been seen to keep an idle connection; None until watched.
    patience: float | None = None
    # Whether it offers to take more requests on a connection, and so times each by itself.
    keeps_alive: bool = False


class _Destination(ClientRequest):
    """aiohttp is told where to connect by a request, which it only reads."""

    @cached_property
    def connection_key(self) -> ConnectionKey:
        return super().connection_key


class GuardedConnector(TCPConnector):
    def __init__(
        self, policy: AddressPolicy, resolver: AbstractResolver, ssl: SSLContext | None
    ) -> None:
        super().__init__(
            # Any limit would let one slow endpoint take every connection.
            limit=0,
            keepalive_timeout=_KEEPALIVE_SECONDS,
            resolver=_GuardedResolver(policy, resolver),
            socket_factory=partial(_open_socket, policy),
            ssl=ssl or True,
        )
        self._factory = cast("partial[ResponseHandler]", partial(GuardedProtocol, loop=self._loop))
        self._most_pooled = most_idle_sockets() // 2
        self.spares = Spares(most_sockets=most_idle_sockets() // 2)
        # Never less than the pool's size. Counting that takes a step for each host.
        self._pooled_at_most = 0
        self._habits_of = lru_cache(maxsize=4096)(lambda target: _Habits())
        self._request_to = lru_cache(maxsize=4096)(
            lambda origin: _Destination("GET", URL(origin, encoded=True))
        )

    async def take(self, exchange: Exchange) -> Connection:
        """Returns a connection to write on at once. From here on, the request counts as sent."""
        _current_exchange.set(exchange)
        while True:
            exchange.has_spare = False
            connection = await self.connect(self._request_to(exchange.origin), [], _NO_TIMEOUT)
            try:
                protocol = protocol_of(connection)
                idle_since = protocol.idle_since
                fit = idle_since is None or (
                    await self._may_reuse(connection, idle_since, exchange)
                    # The pool doesn't ask again, and a stray reply would pass for this request's.
                    and not protocol.should_close
                )
                if monotonic() >= exchange.send_by:
                    raise TimeoutError
            except BaseException:
                connection.close()
                raise
            if fit:
                break
            connection.close()
        exchange.sent, exchange.reused = True, idle_since is not None or exchange.has_spare
        return connection

    async def dial_spare(self, origin: str, target: Target, deadline: float) -> GuardedProtocol:
        _current_exchange.set(Exchange(origin, target, deadline, resendable=False))
        return cast(GuardedProtocol, await self._dial(self._request_to(origin)))

    def note_first_reply(self, target: Target, *, keeps_alive: bool) -> None:
        self._habits_of(target).keeps_alive = keeps_alive

    def distrust(self, target: Target) -> None:
        """Measures an endpoint's keep-alive again, after it closed a connection early."""
        habits = self._habits_of(target)
        if habits.patience:
            habits.patience = None

    def _release(
        self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False
    ) -> None:
        super()._release(key, protocol, should_close=should_close)
        self._pooled_at_most += 1
        if self._pooled_at_most > self._most_pooled:
            self._trim_pool()

    def _trim_pool(self) -> None:
        """The endpoint with the most idle connections loses its oldest."""
        self._pooled_at_most = sum(map(len, self._conns.values()))
        if self._pooled_at_most > self._most_pooled:
            key, pooled = max(self._conns.items(), key=lambda each: len(each[1]))
            pooled.popleft()[0].abort()
            self._pooled_at_most -= 1
            if not pooled:
                del self._conns[key]

    async def _create_connection(
        self, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout
    ) -> ResponseHandler:
        exchange = _current_exchange.get()
        # The one resend gets a new connection.
        if not exchange.sent:
            target, time_left = exchange.target, exchange.send_by - monotonic()
            needed_for = 0 if self._habits_of(target).keeps_alive else time_left
            spare = self.spares.take(target, resendable=exchange.resendable, needed_for=needed_for)
            if spare is not None:
                exchange.has_spare = True
                return spare
        return await self._dial(req)

    async def _dial(self, request: ClientRequest) -> ResponseHandler:
        async with asyncio.timeout(_current_exchange.get().send_by - monotonic()):
            return await super()._create_connection(request, [], _NO_TIMEOUT)

    async def _may_reuse(self, connection: Connection, since: float, exchange: Exchange) -> bool:
        if exchange.sent:
            return False  # The one resend gets a new connection.
        watched_until = since + _PROBATION_SECONDS
        is_fresh = monotonic() < watched_until
        if exchange.resendable and is_fresh:
            return True
        habits = self._habits_of(exchange.target)
        has_time = watched_until + _PROBATION_SECONDS < exchange.send_by
        if is_fresh and habits.patience is None and has_time:
            await asyncio.sleep(watched_until - monotonic())
            habits.patience = habits.patience or 0
        idle, patience = monotonic() - since, habits.patience or 0
        if exchange.resendable and idle <= patience:
            return True
        if connection.closed or not protocol_of(connection).is_silent():
            if idle <= patience:
                self.distrust(exchange.target)
            return False
        # A close that follows the reply can be a few milliseconds late, which proves nothing.
        if idle > max(patience, _PROBATION_SECONDS * 0.9):
            habits.patience = idle
        return exchange.resendable or idle <= patience / 2


class SystemResolver(AbstractResolver):
    """Looks names up on threads of its own: a few hung look-ups would fill the loop's pool."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(max_workers=512, thread_name_prefix="dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answers = await asyncio.get_running_loop().run_in_executor(
            self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
        )
        return [
            ResolveResult(
                hostname=host, host=str(address[0]), port=port, family=kind, proto=proto, flags=0
            )
            for kind, _, proto, _, address in answers
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class _GuardedResolver(AbstractResolver):
    def __init__(self, policy: AddressPolicy, resolver: AbstractResolver) -> None:
        self._policy = policy
        self._resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answers = await self._resolver.resolve(host, port, family)
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "No address")
        target = Target(host, port)
        # localhost is both 127.0.0.1 and ::1, and people list only one. Sockets are still judged.
        if not target.is_localhost:
            for answer in answers:
                self._policy.check_address(target, ip_address(answer["host"]))
        return answers

    async def close(self) -> None:
        await self._resolver.close()


def _open_socket(policy: AddressPolicy, address: AddrInfoType) -> socket.socket:
    """The final address check on every dial, since IP literals and cached answers skip DNS."""
    family, kind, proto, _, (host, *_) = address
    exchange = _current_exchange.get()
    try:
        policy.check_address(exchange.target, ip_address(host))
    except Blocked as blocked:
        # The dialler loses any error but an OSError.
        exchange.blocked = blocked
        raise PermissionError from None
    return socket.socket(family, kind, proto)
