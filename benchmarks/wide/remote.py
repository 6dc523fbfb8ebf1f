"""An MCP server, a model and a token endpoint, which do only what the timed requests need."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from benchmarks.work import ARGUMENTS, DESCRIPTION, READ, SCHEMA
from oktivo.core.jsonvalue import JsonObject

LAST_WORDS = "Monday is free"
# The MCP server at this path has many tools, and rewords them all whenever it is asked.
RESTLESS, RESTLESS_TOOLS = "/restless", 500

_numbers = itertools.count()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/tokenUrl":
            tokens = {"access_token": "an-access-token", "refresh_token": "a-refresh-token"}
            self._send(200, json.dumps({**tokens, "token_type": "Bearer", "expires_in": 3600}))
            return
        message = json.loads(body)
        if "messages" in message:
            self._answer_as_model(message)
        elif result := _mcp_result(message["method"], self.path):
            self._send(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
        else:
            self._send(400 if "id" in message else 202)

    def _answer_as_model(self, asked: JsonObject) -> None:
        """Calls a tool, and ends the turn once it has the result."""
        function = {"name": READ, "arguments": json.dumps(ARGUMENTS)}
        call = {"index": 0, "id": f"c{next(_numbers)}", "type": "function", "function": function}
        has_result = asked["messages"][-1]["role"] == "tool"
        said = {"content": LAST_WORDS} if has_result else {"tool_calls": [call]}
        choice = {"index": 0, "finish_reason": "stop" if has_result else "tool_calls"}
        choice["delta" if asked.get("stream") else "message"] = {"role": "assistant", **said}
        reply = json.dumps({"choices": [choice]})
        if asked.get("stream"):
            self._send(200, f"data: {reply}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(200, reply)

    def _send(self, status: int, body: str = "", media_type: str = "application/json") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body.encode())


def _mcp_result(method: str, path: str) -> JsonObject | None:
    if method != "tools/list":
        return {"protocolVersion": "2025-06-18"} if method == "initialize" else None
    count, text = (RESTLESS_TOOLS, f"{next(_numbers)}. ") if path == RESTLESS else (50, "")
    tool = {"description": text + DESCRIPTION, "inputSchema": SCHEMA}
    return {"tools": [{"name": f"t{number}", **tool} for number in range(count)]}


@contextmanager
def run_remote() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
