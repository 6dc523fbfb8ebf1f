"""Small OpenAPI documents, to import through the API or the page."""

import json
import re


def operation(name, **more):
    return {"operationId": name, "summary": f"Does {name}", **more}


def document(server, title="Shop", **paths):
    """Three operations that can be imported, one of them cut, and one that can't."""
    category = {"$ref": "#/components/schemas/Category"}
    children = {"name": {"type": "string"}, "children": {"type": "array", "items": category}}
    order_id = {"name": "id", "in": "path", "schema": {"type": "string"}}
    body = {"content": {"application/json": {"schema": category}}}
    return {
        "openapi": "3.0.3",
        "info": {"title": title},
        "servers": [{"url": server}],
        "security": [{"key": []}],
        "paths": {
            "/orders": {"get": operation("listOrders", tags=["Orders"]), "head": {}},
            "/orders/{id}": {"get": operation("getOrder", parameters=[order_id], tags=["Orders"])},
            "/categories": {"post": operation("addCategory", requestBody=body, tags=["Stock"])},
            **paths,
        },
        "components": {
            "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Shop-Key"}},
            "schemas": {"Category": {"type": "object", "properties": children}},
        },
    }


def start_import(site, content):
    """Pastes the document, and gives the address of its page."""
    sent = {"source": "text", "text": json.dumps(content)}
    answer = site.post("/tools/import/openapi", data=sent)
    assert answer.status_code == 302, answer.text
    return answer.headers["location"]


def list_sync_ids(site, address):
    return re.findall(r'name="accept" value="([^"]+)"', site.get(address).text)


def as_file(content):
    buffer = json.dumps(content).encode()
    return {"name": "openapi.json", "mimeType": "application/json", "buffer": buffer}
