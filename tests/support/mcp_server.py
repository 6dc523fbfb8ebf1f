"""An MCP server that does as a test tells it, for what a well-made one never would."""

from tests.support.endpoint import Answer, Endpoint
from tests.support.tenants import data

TEXT = {"type": "string"}


def offer(name, description="Does it", required=(), annotations=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": annotations,
    }


def answer(message, result, **options):
    return Answer({"jsonrpc": "2.0", "id": message["id"], "result": result}, **options)


def says(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def add_server(api, url, *agent_ids, **fields):
    body = {"url": url, "name": "Diary", "tools": ["book"], "agentIds": agent_ids, **fields}
    return data(api.post("/mcp-servers", json=body), 201)


def tool_path(server, name="book"):
    [tool_id] = next(each["toolIds"] for each in server["offers"] if each["name"] == name)
    return f"/shared-tools/{tool_id}"


class Scripted(Endpoint):
    """`on` has a handler for each method. Without `server/discover` it needs the handshake."""

    def __init__(self, **options):
        super().__init__(**options)
        self.tools = [offer("book", slot=TEXT)]
        self.on = {
            "initialize": lambda message: answer(message, {"protocolVersion": "2025-06-18"}),
            "notifications/initialized": lambda message: Answer(status=202, body=""),
            "tools/list": lambda message: answer(message, {"tools": self.tools}),
            "tools/call": lambda message: answer(message, says("Booked")),
        }
        self.handler = self._route

    def give(self, result, **options):
        self.on["tools/call"] = lambda message: answer(message, result, **options)

    def got(self, method):
        return [each for each in self.requests if each.body and each.json().get("method") == method]

    def _route(self, received):
        message = received.json() if received.body else {}
        handle = self.on.get(message.get("method"))
        return handle(message) if handle else Answer(status=400, body="Bad Request")
