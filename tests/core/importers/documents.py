"""Parts of OpenAPI documents."""

import json

from oktivo.core.importers import import_openapi
from tests.support.importers import build

TEXT = {"type": "string"}
LIST = {"type": "array", "items": TEXT}
FORM = "application/x-www-form-urlencoded"


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def fields(**properties):
    return {"type": "object", "properties": properties}


def body(schema, media="application/json", **more):
    return {"requestBody": {"content": {media: {"schema": schema, **more}}}}


def parameter(name, location, schema=TEXT, **more):
    return {"name": name, "in": location, "schema": schema, **more}


def document(operation, path="/a", schemas=None, schemes=None, **more):
    return {
        "openapi": "3.0.3",
        "servers": [{"url": "https://example.com/v1/"}],
        "paths": {path: {"post": operation}},
        "components": {"schemas": schemas or {}, "securitySchemes": schemes or {}},
        **more,
    }


def only(*args, **more):
    imported = import_openapi(document(*args, **more))
    assert imported.skipped == []
    return imported.operations[0]


def sent_json(operation, arguments):
    return json.loads(build(operation.tool, arguments).body)
