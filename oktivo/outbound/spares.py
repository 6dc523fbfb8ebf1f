"""Connections that are opened ahead of a call, and on which nothing has been sent.

An endpoint may close one at any moment, and a write that crosses with that close ends as `unknown`.
So a write gets a spare only while it is at most half as old as one that the endpoint has been seen
to keep. To see that, the oldest spare is watched: left open while younger ones replace each other.

A server that takes one request on each connection, as gunicorn does by default, may time it from
the dial, and kill a worker that runs over. There a spare's age comes out of the request's time.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from oktivo.core.bounded_cache import BoundedCache
from oktivo.outbound.addresses import Target
from oktivo.outbound.failures import FAILURES
from oktivo.outbound.protocol import GuardedProtocol

_MOST_HOSTS = 256
_OWNERS_TO_FILL = 4
# The one that is watched, the one that is ready, and its replacement.
_SOCKETS_PER_HOST = 3

# A firewall may forget an older connection without telling either side.
# A spare is watched for twice this long, which stays under gunicorn's timeout of 30 s.
_OLDEST_SECONDS = 12.0
_SECONDS_BETWEEN_DIALS = 1.0
_DIAL_SECONDS = 3.0
_REST_AFTER_FAILED_DIAL_SECONDS = 60
_REST_AFTER_HARM_SECONDS = 3600

# Opens a connection by a deadline.
Dial = Callable[[float], Awaitable[GuardedProtocol]]


@dataclass(slots=True)
class _Spare:
    protocol: GuardedProtocol
    # The endpoint's timer started between these two.
    dialled_at: float
    opened_at: float
    seen_open_for: float = 0


class _Host:
    """One endpoint's spares, and what has been learned of it."""

    def __init__(self) -> None:
        self.wanted_until = self.rests_until = self._watches_from = 0.0
        # How long it has been seen to keep a connection that carries nothing.
        self._patience = 0.0
        self._dialled_at = -_OLDEST_SECONDS
        # Oldest first.
        self._spares: list[_Spare] = []
        self._taken = asyncio.Event()

    def take(self, *, resendable: bool, needed_for: float) -> GuardedProtocol | None:
        self._inspect()
        found = None
        if self._spares and self._spares[-1].protocol.is_silent():
            age = monotonic() - self._spares[-1].dialled_at
            oldest_for_write = min(self._fit_seconds, self._patience - needed_for)
            if age <= (_OLDEST_SECONDS if resendable else oldest_for_write):
                found = self._spares.pop().protocol
        # A server that serves one connection at a time would wait on these, and not on the request.
        self.drop()
        self._taken.set()
        return found

    def drop(self) -> None:
        while self._spares:
            self._spares.pop().protocol.abort()

    def rest(self, seconds: float) -> None:
        self.rests_until, self._patience = monotonic() + seconds, 0
        self.drop()

    async def keep(self, dial: Dial) -> None:
        while self.rests_until <= monotonic() < self.wanted_until:
            self._taken.clear()
            self._inspect()
            self._prune()
            if self._needs_dial():
                await self._add(dial)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(self._fit_seconds, _SECONDS_BETWEEN_DIALS) / 5):
                    await self._taken.wait()

    @property
    def _fit_seconds(self) -> float:
        return min(self._patience / 2, _OLDEST_SECONDS)

    def _needs_dial(self) -> bool:
        now = monotonic()
        if now < self.rests_until or now - self._dialled_at < _SECONDS_BETWEEN_DIALS:
            return False
        # Early enough that the next is ready while this one is still fit.
        return not self._spares or now - self._spares[-1].dialled_at > self._fit_seconds * 0.6

    async def _add(self, dial: Dial) -> None:
        self._dialled_at = monotonic()
        try:
            protocol = await dial(self._dialled_at + _DIAL_SECONDS)
        except FAILURES as error:
            # Our own spares may be what keeps a small server from answering.
            is_crowded = isinstance(error, TimeoutError) and self._spares
            self.rest(_REST_AFTER_HARM_SECONDS if is_crowded else _REST_AFTER_FAILED_DIAL_SECONDS)
            return
        if self._taken.is_set():
            protocol.abort()  # A request that dialled meanwhile may be queued behind it.
            return
        self._spares.append(_Spare(protocol, self._dialled_at, monotonic()))
        self._prune()

    def _prune(self) -> None:
        """Keeps the youngest, and the oldest while there is more to learn from it."""
        is_watching = self._patience < 2 * _OLDEST_SECONDS and monotonic() >= self._watches_from
        while len(self._spares) > (2 if is_watching else 1):
            self._spares.pop(-2).protocol.abort()

    def _inspect(self) -> None:
        """Learns from the spares that are still open, and from those that the endpoint closed."""
        now = monotonic()
        for spare in self._spares.copy():
            if spare.protocol.is_silent():
                spare.seen_open_for = now - spare.opened_at
                self._patience = max(self._patience, spare.seen_open_for)
            elif spare.protocol.should_close or not spare.protocol.is_connected():
                self._spares.remove(spare)
                spare.protocol.abort()
                self._patience = spare.seen_open_for
                # A restart closes them all. A timeout may have cost the server a worker.
                has_timed_out = any(each.protocol.is_silent() for each in self._spares)
                self._watches_from = now + _REST_AFTER_HARM_SECONDS if has_timed_out else 0
                if self._patience < 2 * _SECONDS_BETWEEN_DIALS:
                    # Spares can't be replaced that often, and it may be shedding connections.
                    self.rest(_REST_AFTER_FAILED_DIAL_SECONDS)
                    return


class Spares:
    def __init__(self, most_sockets: int = _MOST_HOSTS * _SOCKETS_PER_HOST) -> None:
        self._most_hosts = min(most_sockets // _SOCKETS_PER_HOST, _MOST_HOSTS)
        self._known = BoundedCache[Target, _Host](4096)
        # With the owner that first asked for each, whose share it counts against.
        self._kept: dict[Target, tuple[_Host, str, asyncio.Task[None]]] = {}

    def want(self, target: Target, owner: str, until: float, dial: Dial) -> None:
        """Keeps a spare ready, unless a limit is reached or the endpoint is being left alone."""
        if kept := self._kept.get(target):
            kept[0].wanted_until = max(kept[0].wanted_until, until)
            return
        owned = sum(each == owner for _, each, _ in self._kept.values())
        if owned * _OWNERS_TO_FILL >= self._most_hosts or len(self._kept) >= self._most_hosts:
            return
        if (host := self._known.get(target)) is None:
            self._known.put(target, host := _Host())
        if host.rests_until <= monotonic():
            host.wanted_until = until
            self._kept[target] = host, owner, asyncio.create_task(self._keep(target, host, dial))

    def take(
        self, target: Target, *, resendable: bool, needed_for: float = 0
    ) -> GuardedProtocol | None:
        """A write gets only one that the endpoint should keep for `needed_for` more seconds."""
        kept = self._kept.get(target)
        return kept[0].take(resendable=resendable, needed_for=needed_for) if kept else None

    def distrust(self, target: Target) -> None:
        """Leaves an endpoint alone, after a spare that looked open lost a request."""
        if host := self._known.get(target):
            host.rest(_REST_AFTER_HARM_SECONDS)

    async def close(self) -> None:
        tasks = [task for _, _, task in self._kept.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep(self, target: Target, host: _Host, dial: Dial) -> None:
        try:
            await host.keep(dial)
        finally:
            host.drop()
            del self._kept[target]
