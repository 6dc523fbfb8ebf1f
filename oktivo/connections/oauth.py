"""Access tokens for calls: held in memory, and renewed before they expire and after a 401."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from oktivo.connections import token_store
from oktivo.connections.token_requests import TokenFailure, fetch_tokens, no_token
from oktivo.connections.token_store import (
    FETCH_SECONDS,
    TokenTurn,
    settings_digest,
    token_key,
    usable_seconds,
)
from oktivo.core.auth import Auth
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.errors import Unavailable
from oktivo.core.ids import new_id
from oktivo.core.redaction import Redactor
from oktivo.core.results import CallFailure
from oktivo.db.threads import Query
from oktivo.outbound.retries import retry_delay
from oktivo.outbound.sender import Sender

_TOKENS_KEPT = 4096
_ATTEMPTS = 3
# A caller on the line can't wait longer than this for a busy provider.
_LONGEST_PAUSE_SECONDS = 5
_LONGEST_RETRY_AFTER_SECONDS = 900
_POLL_SECONDS = 0.05
# A wrong password that is tried often may lock its account.
_PREFETCH_PAUSE_SECONDS = 3600
_SIGN_IN_NEEDED = "The connection needs someone to sign in: press Connect on its page"


@dataclass(slots=True)
class AccessToken:
    value: str = field(repr=False)
    # Masks it and its refresh token.
    redactor: Redactor
    expires_at: float
    renew_at: float
    # Each tool's redactor with this one added, so that a call needn't build that.
    joined: WeakKeyDictionary[Redactor, Redactor] = field(default_factory=WeakKeyDictionary)


class SignInNeeded(CallFailure):
    """It has an alert of its own, so it isn't also counted as each tool's endpoint failing."""

    def __init__(self, detail: str = _SIGN_IN_NEEDED) -> None:
        super().__init__("integration_unavailable", detail)


Renewal = asyncio.Task[AccessToken | CallFailure]


class TokenSource:
    def __init__(self, sender: Sender, query: Query) -> None:
        self._sender, self._query = sender, query
        self._tokens = BoundedCache[str, AccessToken](_TOKENS_KEPT)
        self._renewals: dict[str, Renewal] = {}
        self._keys = BoundedCache[int, tuple[Auth, str]](_TOKENS_KEPT)
        self._no_prefetch_until = BoundedCache[str, float](_TOKENS_KEPT)
        self._is_closing = False

    async def get(self, auth: Auth, deadline: float, *, rejected: str = "") -> AccessToken:
        """Raises `CallFailure`. `rejected` is a token that the endpoint has just refused."""
        key, now = self._key_of(auth), time.monotonic()
        token = self._tokens.get(key)
        if token and token.value == rejected:
            token.expires_at = now
        if token and now < token.expires_at:
            if now >= token.renew_at:
                # If this renewal fails, the next is tried halfway to expiry.
                token.renew_at = (now + token.expires_at) / 2
                self._start(key, auth, due=token.value)
            return token
        spent = token.value if token else rejected
        # A renewal that is under way doesn't know of the refusal, and may find the same token.
        may_be_stale = key in self._renewals
        found = await self._wait(self._start(key, auth, spent=spent), auth, deadline)
        if may_be_stale and found.value == rejected:
            return await self._wait(self._start(key, auth, spent=rejected), auth, deadline)
        return found

    def needs_prefetch(self, auth: Auth) -> bool:
        key, now = self._key_of(auth), time.monotonic()
        if (token := self._tokens.get(key)) and now < token.renew_at:
            return False
        return key not in self._renewals and now >= (self._no_prefetch_until.get(key) or 0)

    async def prefetch(self, auth: Auth) -> None:
        """Gets a token that a call may soon want. After a failure, only calls try for a while."""
        if self.needs_prefetch(auth):
            try:
                await self.get(auth, time.monotonic() + FETCH_SECONDS)
            except CallFailure:
                self._pause_prefetch(self._key_of(auth))

    async def renew_if_due(self, auth: Auth) -> None:
        """For a credential that no call is asking for."""
        await self._track(new_id("ren"), self._renew(self._key_of(auth), auth, is_for_call=False))

    async def close(self) -> None:
        """Lets renewals end, since a reply may hold the only copy of a new refresh token."""
        self._is_closing = True
        deadline = time.monotonic() + FETCH_SECONDS
        while self._renewals and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._renewals.values(), timeout=left)
        for renewal in self._renewals.values():
            renewal.cancel()

    def _key_of(self, auth: Auth) -> str:
        # Calls share a compiled tool's `auth`. The entry keeps it alive, so its id isn't reused.
        if not (known := self._keys.get(id(auth))):
            self._keys.put(id(auth), known := (auth, token_key(auth) + settings_digest(auth)))
        return known[1]

    def _pause_prefetch(self, key: str) -> None:
        self._no_prefetch_until.put(key, time.monotonic() + _PREFETCH_PAUSE_SECONDS)

    async def _wait(self, renewal: Renewal, auth: Auth, deadline: float) -> AccessToken:
        await asyncio.wait([renewal], timeout=deadline - time.monotonic())
        found = renewal.result() if renewal.done() else no_token(auth, "it didn't answer in time")
        # Each caller raises a failure of its own.
        if isinstance(found, SignInNeeded):
            raise SignInNeeded(found.detail)
        if isinstance(found, CallFailure):
            raise CallFailure(found.code, found.detail)
        return found

    def _start(self, key: str, auth: Auth, *, spent: str = "", due: str = "") -> Renewal:
        return self._renewals.get(key) or self._track(
            key, self._renew(key, auth, spent=spent, due=due)
        )

    def _track(self, name: str, work: Coroutine[Any, Any, AccessToken | CallFailure]) -> Renewal:
        self._renewals[name] = renewal = asyncio.create_task(work)
        renewal.add_done_callback(lambda _: self._renewals.pop(name))
        return renewal

    async def _renew(
        self, key: str, auth: Auth, *, spent: str = "", due: str = "", is_for_call: bool = True
    ) -> AccessToken | CallFailure:
        if auth.needs_person and not (auth.sign_in or auth.refresh_token):
            return SignInNeeded()
        take_turn = partial(
            token_store.take_turn, auth, spent=spent, due=due, is_for_call=is_for_call
        )
        failure: CallFailure = no_token(auth, "it is busy, and asked us to wait")
        attempts, pause = 0, _POLL_SECONDS
        while not self._is_closing:
            try:
                turn: TokenTurn = await self._query(take_turn)
            except Unavailable:
                return await self._renew_alone(key, auth)
            if turn.expires_in > 0:
                renew_in = turn.renew_in if turn.renew_in > 0 else turn.expires_in / 2
                token = self._hold(key, turn.tokens, time.monotonic(), turn.expires_in, renew_in)
                if not turn.lease:
                    return token
                # Callers needn't wait for the renewal: the stored token is good.
                if is_for_call:
                    self._track(turn.lease, self._fetch(key, auth, turn, 1))
                    return token
            if turn.needs_sign_in:
                return SignInNeeded()
            if turn.lease:
                attempts += 1
                found = await self._fetch(key, auth, turn, attempts)
                if not (isinstance(found, TokenFailure) and found.is_passing):
                    return found
                failure = found
            if attempts >= _ATTEMPTS or turn.retry_in > _LONGEST_PAUSE_SECONDS:
                break
            # Another process is renewing, or the provider wants a pause.
            await asyncio.sleep(turn.retry_in or pause)
            pause = min(pause * 1.2, 1)
        return failure

    async def _fetch(
        self, key: str, auth: Auth, turn: TokenTurn, attempt: int
    ) -> AccessToken | CallFailure:
        started = time.monotonic()
        try:
            tokens = await fetch_tokens(self._sender, auth, turn.tokens)
        except TokenFailure as failure:
            # While the old token is good, nobody waits to hear of this.
            self._pause_prefetch(key)
            wait = retry_delay(attempt, failure.retry_after, datetime.now(UTC))
            abandon = partial(
                token_store.abandon_renewal,
                is_revoked=failure.is_revoked,
                retry_in=min(wait, _LONGEST_RETRY_AFTER_SECONDS) if failure.is_passing else 0,
            )
            await self._commit(partial(abandon, auth, turn.lease))
            if failure.is_revoked:
                return SignInNeeded(f"{_SIGN_IN_NEEDED}. {failure.detail}")
            return failure
        self._no_prefetch_until.discard(key)
        token = self._hold(key, tokens, started, *usable_seconds(tokens.lifetime))
        await self._commit(
            lambda: token_store.finish_renewal(auth, turn.lease, tokens, time.monotonic() - started)
        )
        return token

    async def _renew_alone(self, key: str, auth: Auth) -> AccessToken | CallFailure:
        """With the database down there is no lease, which only a refresh token can't do without."""
        if auth.needs_person:
            return CallFailure("integration_unavailable", "The database is down: no token is kept")
        started = time.monotonic()
        try:
            tokens = await fetch_tokens(self._sender, auth, token_store.TokenValues())
        except TokenFailure as failure:
            return failure
        return self._hold(key, tokens, started, *usable_seconds(tokens.lifetime))

    async def _commit(self, work: Callable[[], None]) -> None:
        """Outlasts a database outage, since the work may hold the only copy of a refresh token."""
        while True:
            try:
                await self._query(work)
                return
            except Unavailable:
                await asyncio.sleep(1)

    def _hold(
        self,
        key: str,
        tokens: token_store.TokenValues,
        start: float,
        expires_in: float,
        renew_in: float,
    ) -> AccessToken:
        redactor = Redactor([tokens.access_token, tokens.refresh_token])
        token = AccessToken(tokens.access_token, redactor, start + expires_in, start + renew_in)
        self._tokens.put(key, token)
        return token


class CallTokens:
    """The access tokens of one call. After a 401 the call gets a new token, but only once."""

    def __init__(self, source: TokenSource, auth: Auth, deadline: float) -> None:
        self._source, self._auth, self._deadline = source, auth, deadline
        self._rejected = ""
        self.used: list[str] = []
        self._token: AccessToken | None = None

    async def get(self) -> str:
        """The token for the next attempt, or "" if the auth has none. Raises `CallFailure`."""
        if not self._auth.uses_tokens:
            return ""
        token = await self._source.get(self._auth, self._deadline, rejected=self._rejected)
        self.used.append(token.value)
        self._token = token
        return token.value

    def add_to(self, redactor: Redactor) -> Redactor:
        """Returns a redactor that also masks the latest token."""
        if not (token := self._token):
            return redactor
        if not (both := token.joined.get(redactor)):
            both = token.joined[redactor] = redactor | token.redactor
        return both

    def renew_after(self, status: int | None) -> bool:
        """Whether to try again. The endpoint did nothing with a 401, so even a write may."""
        if status != 401 or self._rejected or not self.used:
            return False
        self._rejected = self.used[-1]
        return True
