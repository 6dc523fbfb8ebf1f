"""What a call route is made of. These bypass Django, whose handler costs more than a call."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from django.conf import settings
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as AsgiScope

from oktivo.accounts.access import Actor, Scope
from oktivo.core.errors import as_field_error
from oktivo.core.jsonvalue import Json, JsonObject, dump_json, parse_object
from oktivo.core.origins import origin_of
from oktivo.core.results import CallResult
from oktivo.web.bodies import header
from oktivo.web.envelope import RETRY_AFTER
from oktivo.web.operations import Operation
from tools_app.runtime import Call, Runtime, Toolbox, invoke_batch


@dataclass(slots=True)
class CallRequest:
    """One request, from an actor who has the route's scope."""

    runtime: Runtime
    actor: Actor
    revision: int
    asgi: AsgiScope
    params: dict[str, str]
    body: bytes
    # Whether the server couldn't take a call, on a route that answers with a 200 even so.
    was_busy: bool = False

    @property
    def fields(self) -> JsonObject:
        return parse_object(self.body)

    @property
    def query(self) -> dict[str, str]:
        written = self.asgi["query_string"]
        return (
            {name: text for name, text in QueryParams(written).items() if text} if written else {}
        )

    @property
    def base_url(self) -> str:
        """The server's public base URL."""
        with as_field_error("Host"):
            own = f"{self.asgi['scheme']}://{header(self.asgi, b'host')}"
            return settings.PUBLIC_URL or origin_of(own)

    async def toolbox(self, version: int | None = None) -> Toolbox:
        """The toolbox of the agent in the path. Raises `NotFound` for someone else's agent."""
        if version is not None:
            self.actor.require(Scope.AGENTS_WRITE)
        agent_id = self.params["agent_id"]
        return await self.runtime.catalog.toolbox(self.actor, agent_id, version, self.revision)

    async def invoke(
        self, toolbox: Toolbox, calls: Sequence[Call], seconds: float = math.inf
    ) -> list[CallResult]:
        results = await invoke_batch(self.runtime, toolbox, calls, seconds=seconds)
        # A call that the server couldn't take has no log row.
        self.was_busy = any(
            not each.log_id and each.ending.error == "internal_error" for each in results
        )
        return results

    def with_retry_after(self, app: ASGIApp) -> ASGIApp:
        """`app`, with the header added if the server has been busy by the time that it answers."""

        async def answer(scope: AsgiScope, receive: Receive, send: Send) -> None:
            async def send_with_header(message: Message) -> None:
                if self.was_busy and message["type"] == "http.response.start":
                    MutableHeaders(scope=message).update(RETRY_AFTER)
                await send(message)

            await app(scope, receive, send_with_header)

        return answer


@dataclass(frozen=True, slots=True)
class CallRoute:
    method: str
    # Below `API_ROOT`, such as /agents/{agent_id}/invoke.
    path: str
    answer: Callable[[CallRequest], Awaitable[ASGIApp]]
    operation: Operation
    # Another header that may carry the key, for a platform that can't set Authorization.
    key_header: bytes = b""


def json_response(
    value: Json, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(dump_json(value), status, headers, media_type="application/json")


class WrittenResponse(Response):
    """A 200 with this JSON, made without the search of its headers that `Response` does."""

    status_code, background = 200, None

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.raw_headers = [
            (b"content-length", b"%d" % len(body)),
            (b"content-type", b"application/json"),
        ]
