"""The OpenAPI document, from the operations that the routes declare."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel

from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import Paging
from oktivo.web.envelope import Failure
from oktivo.web.operations import API_ROOT, Operation

_SECURITY: dict[str, list[JsonObject]] = {
    "actor": [{"bearer": []}],
    "internal": [{"internalSecret": []}],
    "anyone": [],
}


class Route(NamedTuple):
    method: str
    # Below `API_ROOT`, such as /agents/{agent_id}/invoke.
    path: str
    operation: Operation


def build_document(routes: Iterable[Route]) -> JsonObject:
    components: JsonObject = {}
    paths: dict[str, JsonObject] = {}
    for route in routes:
        path = re.sub(r"\{(\w+)\}", lambda match: f"{{{_outward(match[1])}}}", route.path)
        described = _describe(route.method, path, route.operation, components)
        paths.setdefault(API_ROOT + path, {})[route.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Oktivo", "version": "1"},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "An API key or a JWT",
                },
                "internalSecret": {"type": "apiKey", "in": "header", "name": "x-api-secret"},
            },
        },
    }


def _outward(name: str) -> str:
    return "customerUID" if name == "customer_id" else to_camel(name)


def _describe(method: str, path: str, operation: Operation, components: JsonObject) -> JsonObject:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    for model in filter(None, [operation.query, Paging if operation.is_paged else None]):
        parameters += [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in _schema(model, components)["properties"].items()
        ]
    responses = {
        str(operation.status): _json("Success", _reply(operation, components)),
        "default": _json("A refusal, with its reason", _schema(Failure, components)),
    }
    described = {
        "operationId": to_camel(re.sub(r"\W+", "_", f"{method.lower()}{path}").strip("_")),
        "summary": operation.summary,
        "description": f"Needs the scope `{operation.scope}`." if operation.scope else "",
        "tags": ["calls" if operation.scope == "invoke" else path.split("/")[1]],
        "security": _SECURITY[operation.caller],
        "parameters": parameters,
        "responses": responses,
    }
    if operation.can_stream:
        responses[str(operation.status)]["content"]["text/event-stream"] = {}
    if operation.takes_notifications:
        responses["202"] = {"description": "A notification was taken"}
    if operation.body:
        body = _schema(operation.body, components)
        if operation.is_partial:
            body.pop("required", None)
        described["requestBody"] = {**_json("", body), "required": True}
    return described


def _reply(operation: Operation, components: JsonObject) -> JsonObject:
    data = _schema(operation.reply, components)
    if not operation.is_wrapped:
        return data
    fields = {"success": {"const": True}, "data": data}
    if operation.is_paged:
        fields |= {"data": {"type": "array", "items": data}, "next": {"type": ["string", "null"]}}
    return {"type": "object", "properties": fields, "required": list(fields)}


def _schema(model: Any, components: JsonObject) -> JsonObject:
    schema = TypeAdapter(model).json_schema(ref_template="#/components/schemas/{model}")
    components.update(schema.pop("$defs", {}))
    return schema


def _json(description: str, schema: JsonObject) -> JsonObject:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
