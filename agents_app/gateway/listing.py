"""An agent's tools as a model is told of them: never an endpoint's URL, never a secret."""

from starlette.responses import Response

from agents_app.gateway.doors import Door, Visit
from agents_app.gateway.rest import Version
from oktivo.accounts.access import Scope
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.shape import Shape
from oktivo.core.spec import ToolSpec
from oktivo.web.envelope import success
from oktivo.web.operations import Operation

_SHOWN = {
    "tool_name",
    "tool_description",
    "display_name",
    "parameter_schema",
    "strict",
    "kind",
    "effect",
    "timeout_ms",
    "requires_confirmation",
    "messages",
}


class ListingQuery(Shape):
    version: Version | None = None


async def list_tools(visit: Visit) -> Response:
    toolbox = await visit.toolbox((ListingQuery.parse(visit.query)).version)
    tools = toolbox.tools.values()
    body = toolbox.render(None, lambda: success([_describe(tool.spec) for tool in tools]))
    return Response(body, media_type="application/json")


def _describe(spec: ToolSpec) -> JsonObject:
    return spec.model_dump(mode="json", include=_SHOWN)


DOORS = [
    Door(
        "GET",
        "/agents/{agent_id}/tools",
        list_tools,
        Operation(
            "List an agent's tools", Scope.INVOKE, query=ListingQuery, reply=list[JsonObject]
        ),
    )
]
