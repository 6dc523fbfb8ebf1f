"""The same MCP request for every product. None of them needs an `initialize` first."""

import json

from benchmarks.load import Request
from benchmarks.work import ARGUMENTS, Work

HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-06-18",
}


def mcp_request(url: str, work: Work, **headers: str) -> Request:
    call = {"method": "tools/call", "params": {"name": work.tool, "arguments": ARGUMENTS}}
    message = {"method": "tools/list"} if work.route == "list" else call
    return Request(url, HEADERS | headers, json.dumps({"jsonrpc": "2.0", "id": 1, **message}))
