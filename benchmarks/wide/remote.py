"""An MCP server with fifty tools, which does only what registering one needs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from benchmarks.work import DESCRIPTION, SCHEMA

_TOOLS = [{"name": f"t{n}", "description": DESCRIPTION, "inputSchema": SCHEMA} for n in range(50)]
_RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18"},
    "notifications/initialized": {},
    "tools/list": {"tools": _TOOLS},
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = _RESULTS.get(message["method"])
        self.send_response_only(400 if result is None else 200 if result else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if result:
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
            self.wfile.write(json.dumps(reply).encode())


@contextmanager
def run_mcp_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
