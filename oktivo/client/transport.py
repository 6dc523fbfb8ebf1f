"""Runs a method's steps, blocking or awaiting, so that each method is written once.

A method is a generator. It yields what it needs done, and is sent the answer or thrown the error.
"""

import asyncio
import inspect
import os
import sys
import time
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

import httpx

from oktivo.client.replies import JsonObject, OktivoError

P = ParamSpec("P")
T = TypeVar("T")

# Below the idle limits of Oktivo's server (620 s) and of common load balancers (60 s).
_KEEP_ALIVE_SECONDS = 55


class Request(NamedTuple):
    method: str
    path: str
    body: Any = None
    query: JsonObject | None = None


class Pause(NamedTuple):
    seconds: float


# A function is one of the caller's own.
Step = Request | Pause | Callable[[], Any]
Steps = Generator[Step, Any, T]


class SyncTransport:
    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 300
    ) -> None:
        """`url` and `api_key` default to OKTIVO_URL and OKTIVO_API_KEY."""
        self._http = httpx.Client(**_http_options(url, api_key, timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _perform(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    answer = self._take(step)
                except Exception as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(answer)
        except StopIteration as end:
            result: T = end.value
            return result

    def _take(self, step: Step) -> Any:
        if isinstance(step, Pause):
            return time.sleep(step.seconds)
        if isinstance(step, Request):
            with transport_errors(self._http):
                return read_reply(self._http.send(_build(self._http, step)))
        return step()


class AsyncTransport:
    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 300
    ) -> None:
        """`url` and `api_key` default to OKTIVO_URL and OKTIVO_API_KEY."""
        self._http = httpx.AsyncClient(**_http_options(url, api_key, timeout))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _perform(self, steps: Steps[T]) -> T:
        try:
            step = next(steps)
            while True:
                try:
                    answer = await self._take(step)
                except Exception as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(answer)
        except StopIteration as end:
            result: T = end.value
            return result

    async def _take(self, step: Step) -> Any:
        if isinstance(step, Pause):
            return await asyncio.sleep(step.seconds)
        if isinstance(step, Request):
            with transport_errors(self._http):
                return read_reply(await self._http.send(_build(self._http, step)))
        # A plain function may block, which would stall every other call on the loop.
        return await settle(await asyncio.to_thread(step))


class client_method(Generic[P, T]):
    """Makes a generator of steps a plain method of one client, and a coroutine of the other."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @wraps(steps)
        def blocking(client: SyncTransport, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return client._perform(steps(client, *args, **kwargs))

        @wraps(steps)
        async def awaiting(client: AsyncTransport, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await client._perform(steps(client, *args, **kwargs))

        self._blocking, self._awaiting = blocking, awaiting

    @overload
    def __get__(self, client: SyncTransport, owner: type) -> Callable[P, T]: ...

    @overload
    def __get__(
        self, client: AsyncTransport, owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...

    def __get__(self, client: Any, owner: type) -> Any:
        method = self._awaiting if issubclass(owner, AsyncTransport) else self._blocking
        return method.__get__(client, owner)


async def settle(value: Any) -> Any:
    """What a function gave, whether it is plain or async."""
    return await value if inspect.isawaitable(value) else value


@contextmanager
def transport_errors(http: httpx.Client | httpx.AsyncClient) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        failure = OktivoError(f"No answer from {http.base_url}: {error!r}")
        unsent = httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout
        failure.may_have_run = not isinstance(error, unsent)
        raise failure from error


def is_broken_connection(error: OktivoError) -> bool:
    broken = httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError
    return isinstance(error.__cause__, broken)


def read_reply(response: httpx.Response) -> JsonObject:
    status = response.status_code
    try:
        reply = dict(response.json())
    except (ValueError, TypeError):
        raise OktivoError(f"HTTP {status} from {response.url}, not Oktivo's JSON", status) from None
    if response.is_success:
        return reply
    message = reply.get("message", f"HTTP {status}")
    raise OktivoError(message, status, reply.get("errors"), reply.get("conversationId"))


def trace_headers() -> dict[str, str]:
    """Names the caller's current span. A program that hasn't imported OpenTelemetry has none."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return {}
    return {"traceparent": f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"}


def _build(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    method, path, body, query = request
    return http.build_request(method, path, json=body, params=query, headers=trace_headers())


def _http_options(url: str | None, api_key: str | None, timeout: float) -> JsonObject:
    url = url or os.environ.get("OKTIVO_URL") or "http://127.0.0.1:8000"
    if not (api_key := (api_key or os.environ.get("OKTIVO_API_KEY", "")).strip()):
        raise OktivoError("Pass api_key, or set OKTIVO_API_KEY", 401)
    return {
        "base_url": url.strip().rstrip("/").removesuffix("/api/v1") + "/api/v1",
        "headers": {"Authorization": f"Bearer {api_key}"},
        "timeout": httpx.Timeout(timeout, connect=min(timeout, 10)),
        # No cap on connections: calls that wait for slow tools mustn't hold up the others.
        "limits": httpx.Limits(max_keepalive_connections=20, keepalive_expiry=_KEEP_ALIVE_SECONDS),
    }
