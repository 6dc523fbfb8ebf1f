"""An agent's tools as a model is told of them: never an endpoint's URL, never a secret."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field
from starlette.responses import Response

from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel, ReplyModel
from oktivo.core.formats import MODEL_FORMATS, PLATFORMS, ExportFormat, export_warnings
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.core.typed_arguments import with_types_in_words
from oktivo.web.gateway.rest import Version
from oktivo.web.gateway.routes import CallRequest, CallRoute, WrittenResponse, json_response
from oktivo.web.operations import API_ROOT, Operation

_SHOWN = {
    "tool_name",
    "tool_description",
    "display_name",
    "parameter_schema",
    "strict",
    "kind",
    "effect",
    "timeout_ms",
    "answer_after_ms",
    "requires_confirmation",
    "read_back",
    "messages",
}


class ListingQuery(ApiModel):
    format: ExportFormat | None = None
    version: Version | None = None


class Listing(ReplyModel):
    success: Literal[True]
    data: list[JsonObject]
    warnings: list[str] = Field(description="What the format's provider can't take as it is")


async def list_tools(request: CallRequest) -> Response:
    wanted = ListingQuery.parse(request.query)
    toolbox = await request.toolbox(wanted.version)
    request.runtime.warm_up.begin(toolbox)

    def listing(define: Callable[[list[ToolSpec]], list[JsonObject]]) -> Listing:
        specs = [with_types_in_words(tool.spec) for tool in toolbox.tools.values()]
        warnings = export_warnings(wanted.format, specs)
        return Listing.model_construct(success=True, data=define(specs), warnings=warnings)

    if wanted.format in PLATFORMS:
        # Not cached, since the URL may come from the request's Host header.
        url = f"{request.base_url}{API_ROOT}/agents/{toolbox.agent_id}/{wanted.format}"
        export = PLATFORMS[wanted.format].export
        return json_response(listing(lambda specs: export(specs, url)))
    describe = MODEL_FORMATS[wanted.format].define if wanted.format else _describe
    body = toolbox.render(wanted.format, lambda: listing(lambda specs: [*map(describe, specs)]))
    return WrittenResponse(body)


def _describe(spec: ToolSpec) -> JsonObject:
    return spec.model_dump(mode="json", include=_SHOWN)


CALL_ROUTES = [
    CallRoute(
        "GET",
        "/agents/{agent_id}/tools",
        list_tools,
        Operation(
            "List an agent's tools",
            Scope.INVOKE,
            query=ListingQuery,
            reply=Listing,
            is_wrapped=False,
        ),
    )
]
