"""What a call route is made of. These bypass Django, whose handler costs more than a call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from django.conf import settings
from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp
from starlette.types import Scope as AsgiScope

from oktivo.accounts.access import Actor, Scope
from oktivo.core.errors import as_field_error
from oktivo.core.jsonvalue import Json, JsonObject, dump_json, parse_object
from oktivo.core.origins import origin_of
from oktivo.web.bodies import header
from oktivo.web.operations import Operation
from tools_app.runtime import Runtime, Toolbox


@dataclass(slots=True)
class CallRequest:
    """One request, from an actor who has the route's scope."""

    runtime: Runtime
    actor: Actor
    revision: int
    asgi: AsgiScope
    params: dict[str, str]
    body: bytes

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
