"""OAuth2 client-credentials tokens: one fetch for many callers, renewed before they expire."""

import asyncio
import time
from dataclasses import dataclass, field
from urllib.parse import quote_plus, urlencode

from oktivo.core.auth import Auth, basic_credentials
from oktivo.core.bodies import FORM_TYPE, JSON_TYPE
from oktivo.core.bounded_cache import BoundedCache
from oktivo.core.http import NOT_IN_HEADERS, PreparedRequest
from oktivo.core.origins import split_url
from oktivo.core.pairs import keep_as_written
from oktivo.core.replies import read_content
from oktivo.core.results import CallFailure
from oktivo.outbound.sender import Sender, SendError

_FETCH_SECONDS = 15
_ASSUMED_LIFETIME = 3600
_TOKENS_KEPT = 4096
# RFC 6749, 5.2. Anything else that a token server says could be an echo of the secret.
_ERRORS = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
)


@dataclass(slots=True)
class _Token:
    value: str = field(repr=False)
    renew_at: float
    expires_at: float


class TokenSource:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._tokens = BoundedCache[PreparedRequest, _Token](_TOKENS_KEPT)
        self._fetches: dict[PreparedRequest, asyncio.Task[_Token | CallFailure]] = {}

    async def get(self, auth: Auth, deadline: float, *, rejected: str = "") -> str:
        """Raises `CallFailure`. `rejected` is a token that the endpoint has just refused."""
        request, now = _token_request(auth), time.monotonic()
        token = self._tokens.get(request)
        if token and token.value == rejected:
            token.expires_at = now
        if token and now < token.expires_at:
            if now >= token.renew_at:
                # If this renewal fails, the next is tried halfway to expiry.
                token.renew_at = (now + token.expires_at) / 2
                self._start_fetch(request)
            return token.value
        fetch = self._start_fetch(request)
        await asyncio.wait([fetch], timeout=deadline - now)
        fetched = fetch.result() if fetch.done() else _unavailable("it didn't answer in time")
        if isinstance(fetched, CallFailure):
            raise CallFailure(fetched.code, fetched.detail)
        return fetched.value

    def _start_fetch(self, request: PreparedRequest) -> asyncio.Task[_Token | CallFailure]:
        if request not in self._fetches:
            self._fetches[request] = fetch = asyncio.create_task(self._fetch(request))
            fetch.add_done_callback(lambda _: self._fetches.pop(request))
        return self._fetches[request]

    async def _fetch(self, request: PreparedRequest) -> _Token | CallFailure:
        started = time.monotonic()
        limit = started + _FETCH_SECONDS
        try:
            reply = await self._sender.send(
                request, send_by=limit, answer_by=limit, resendable=True
            )
        except SendError as error:
            is_blocked = error.code == "blocked_url"
            return (
                CallFailure(error.code, error.detail) if is_blocked else _unavailable(error.detail)
            )
        answer = read_content(reply).value
        answer = answer if isinstance(answer, dict) else {}
        value = answer.get("access_token")
        if reply.status >= 300:
            reason = f" ({answer['error']})" if answer.get("error") in _ERRORS else ""
            return _unavailable(f"HTTP {reply.status}{reason}")
        if not value or not isinstance(value, str) or NOT_IN_HEADERS.search(value):
            return _unavailable("its reply has no access_token")
        lifetime = _lifetime(answer.get("expires_in"))
        # The margin covers the time that a request takes to arrive.
        expires_at = started + lifetime - min(lifetime / 10, 30)
        token = _Token(value, started + lifetime * 0.75, expires_at)
        self._tokens.put(request, token)
        return token


class CallTokens:
    """The access tokens of one call. After a 401 the call gets a new token, but only once."""

    def __init__(self, source: TokenSource, auth: Auth, deadline: float) -> None:
        self._source, self._auth, self._deadline = source, auth, deadline
        self._rejected = ""
        self.used: list[str] = []

    async def get(self) -> str:
        """The token for the next attempt, or "" if the auth isn't OAuth. Raises `CallFailure`."""
        if self._auth.type != "oauth2":
            return ""
        token = await self._source.get(self._auth, self._deadline, rejected=self._rejected)
        self.used.append(token)
        return token

    def renew_after(self, status: int | None) -> bool:
        """Whether to try again. The endpoint did nothing with a 401, so even a write may."""
        if status != 401 or self._rejected or not self.used:
            return False
        self._rejected = self.used[-1]
        return True


def client_credentials(auth: Auth) -> str:
    # RFC 6749, 2.3.1: each part is form-encoded before the two are joined.
    return basic_credentials(quote_plus(auth.client_id), quote_plus(auth.client_secret))


def _token_request(auth: Auth) -> PreparedRequest:
    form = {"grant_type": "client_credentials", **({"scope": auth.scope} if auth.scope else {})}
    headers = [("Content-Type", FORM_TYPE), ("Accept", JSON_TYPE)]
    if auth.client_auth == "body":
        form |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
    else:
        headers.append(("Authorization", f"Basic {client_credentials(auth)}"))
    origin, rest = split_url(auth.token_url)
    url = origin + keep_as_written(rest)
    return PreparedRequest("POST", url, tuple(headers), urlencode(form).encode())


def _lifetime(expires_in: object) -> float:
    try:
        return max(0, min(86_400, float(str(expires_in))))
    except ValueError:
        return _ASSUMED_LIFETIME


def _unavailable(reason: str) -> CallFailure:
    return CallFailure("integration_unavailable", f"The token server gave no token: {reason}")
