"""The functions that `run_in_subprocess` runs. Large results are text, which is cheap to move."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field, field_validator, model_validator
from pydantic_core import from_json

from oktivo.core.api_model import ApiModel, ReplyModel, Url
from oktivo.core.errors import Invalid
from oktivo.core.importers import CurlImport, OpenApiImport, import_curl, import_openapi
from oktivo.core.jsonvalue import JsonObject, dump_json, parse_object
from oktivo.core.origins import origin_of
from oktivo.outbound.addresses import AddressPolicy
from tools_app.imports.subprocess import run_in_subprocess

# A longer command is parsed in the subprocess, or it would delay live calls.
_LONGEST_QUICK_COMMAND = 20_000


class OpenApiSource(ApiModel):
    document: str | JsonObject | None = Field(None, description="JSON or YAML text, or an object")
    url: Url | None = Field(None, description="Where to fetch the document instead")
    base_url: Url | None = Field(None, description="Replaces the document's servers")

    @field_validator("document", mode="before")
    @classmethod
    def _check_type(cls, document: object) -> object:
        if not isinstance(document, str | dict | None):
            raise ValueError("Send JSON or YAML text, or an object")
        return document

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if bool(self.document) == bool(self.url):
            raise ValueError("Send either document or url")
        return self


class ImportedOperation(ReplyModel):
    operation: str
    tool_name: str
    tags: list[str]
    tokens: int = Field(description="Roughly what its definition costs a model on every turn")
    warnings: list[str]


class SkippedOperation(ReplyModel):
    operation: str
    reason: str


class OpenApiReply(ReplyModel):
    title: str
    tools: list[JsonObject] = Field(description="Each can be posted to /shared-tools as it is")
    operations: list[ImportedOperation] = Field(description="One for each of tools, in order")
    skipped: list[SkippedOperation]
    connection: JsonObject | None = Field(description="Add its secret, and post it to /connections")


def list_tools_in_body(body: bytes, fetched: bytes, allowed: Sequence[str]) -> bytes:
    """Returns an `OpenApiReply` as JSON. `fetched` is the download of the body's `url`, if any."""
    sent = OpenApiSource.parse(parse_object(body))
    found = _read(sent.document or fetched, sent.base_url or "", sent.url or "", allowed)
    operations = [
        ImportedOperation.model_construct(
            operation=each.operation,
            tool_name=each.tool["toolName"],
            tags=each.tags,
            tokens=each.tokens,
            warnings=each.warnings,
        )
        for each in found.operations
    ]
    skipped = [
        SkippedOperation.model_construct(operation=each["operation"], reason=each["reason"])
        for each in found.skipped
    ]
    reply = OpenApiReply.model_construct(
        title=found.title,
        tools=[each.tool for each in found.operations],
        operations=operations,
        skipped=skipped,
        connection=found.connection,
    )
    return dump_json(reply)


def prepare_choice(
    document: bytes | str, base_url: str, source_url: str, allowed: Sequence[str]
) -> JsonObject:
    """Builds the draft from which a person picks operations. `unpack` opens its packed parts."""
    found = _read(document, base_url, source_url, allowed)
    if not found.operations:
        reasons = [f"{each['operation']}: {each['reason']}" for each in found.skipped[:1]]
        raise Invalid(". ".join(["No operation in this document can be imported", *reasons]))
    rows = [
        {
            "operation": each.operation,
            "name": each.tool["toolName"],
            "description": each.tool["toolDescription"],
            "parameters": list(each.tool["parameterSchema"]["properties"]),
            "tags": each.tags,
            "tokens": each.tokens,
            "warnings": each.warnings,
        }
        for each in found.operations
    ]
    base_urls = {each.tool["baseUrl"] for each in found.operations}
    return {
        "title": found.title,
        "baseUrl": found.base_url,
        "origins": sorted(set(map(origin_of, base_urls))),
        "auth": found.connection["auth"] if found.connection else None,
        "count": len(rows),
        "listing": _pack(dump_json({"operations": rows, "skipped": found.skipped})),
        # One to a line, so that only those that are picked need be parsed.
        "tools": _pack(b"\n".join(dump_json(each.tool) for each in found.operations)),
    }


def read_operations(parsed: JsonObject) -> Iterator[JsonObject]:
    return map(from_json, unpack(parsed["tools"]).split(b"\n"))


def read_skipped(parsed: JsonObject) -> dict[str, str]:
    """The operations that can't be imported, and why."""
    skipped = from_json(unpack(parsed["listing"]))["skipped"]
    return {each["operation"]: each["reason"] for each in skipped}


def unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))


def _pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def _read(
    document: bytes | str | JsonObject, base_url: str, source_url: str, allowed: Sequence[str]
) -> OpenApiImport:
    check_url = AddressPolicy(allowed).check_url
    return import_openapi(document, base_url=base_url, source_url=source_url, check_url=check_url)


def parse_curl(command: str) -> CurlImport:
    is_quick = len(command) <= _LONGEST_QUICK_COMMAND
    return import_curl(command) if is_quick else run_in_subprocess(import_curl, command)
