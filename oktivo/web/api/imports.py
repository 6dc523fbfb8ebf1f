"""Tools from a cURL command or an OpenAPI document. Nothing is saved."""

from django.conf import settings
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.core.api_model import ApiModel, ReplyModel
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import ApiView
from oktivo.web.api.tools import writing
from tools_app.imports.download import fetch_document
from tools_app.imports.parse import OpenApiReply, OpenApiSource, list_tools_in_body, parse_curl
from tools_app.imports.subprocess import run_in_subprocess

# A longer body holds a document, and is left for the subprocess to parse.
_LONGEST_BODY_WITH_URL = 200_000


class CurlBody(ApiModel):
    curl: str = Field(min_length=1)


class CurlReply(ReplyModel):
    tool: JsonObject
    warnings: list[str]


class CurlView(ApiView):
    @writing("Make a tool from a cURL command, saving nothing", body=CurlBody, reply=CurlReply)
    def post(self, request: Request) -> Response:
        imported = parse_curl(CurlBody.parse(self.fields).curl)
        return self.reply(CurlReply.model_construct(tool=imported.tool, warnings=imported.warnings))


class OpenApiView(ApiView):
    @writing(
        "Make tools from an OpenAPI document, saving nothing",
        body=OpenApiSource,
        reply=OpenApiReply,
    )
    def post(self, request: Request) -> Response:
        is_short = len(request.body) <= _LONGEST_BODY_WITH_URL
        url = OpenApiSource.parse(self.fields).url if is_short else None
        fetched = fetch_document(url) if url else b""
        data = run_in_subprocess(
            list_tools_in_body, request.body, fetched, settings.ALLOWED_TARGETS
        )
        response = Response(headers={"Content-Type": "application/json"})
        response.content = b'{"success":true,"data":%b}' % data
        return response
