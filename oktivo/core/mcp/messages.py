"""JSON-RPC requests to an MCP server, in the revision that it speaks."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from oktivo.core.bodies import JSON_TYPE
from oktivo.core.http import Header, PreparedRequest
from oktivo.core.jsonvalue import Json, JsonObject, as_text, dump_json
from oktivo.core.request import with_headers

STATELESS = "2026-07-28"
# Newest first.
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
EVENT_STREAM = "text/event-stream"
CLIENT_INFO = {"name": "Oktivo", "version": "1"}

_STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
}
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?)[!-~]([ -~]*[!-~])?|")


@dataclass(frozen=True, slots=True)
class Session:
    """What the handshake with a server settled. It is empty before the handshake."""

    version: str = ""
    id: str = field(default="", repr=False)

    def frame(
        self,
        address: PreparedRequest,
        message: JsonObject,
        header_params: Mapping[str, Sequence[str]] | None = None,
    ) -> PreparedRequest:
        """The message, sent to `address` with its URL, headers and credential."""
        headers = self.headers(message)
        if self.id:
            headers += (("Mcp-Session-Id", self.id),)
        if self.version == STATELESS and "method" in message:
            params = message.get("params", {})
            params = {**params, "_meta": {**params.get("_meta", {}), **_STATELESS_META}}
            message = {**message, "params": params}
            headers += tuple(_mirror(header_params or {}, params.get("arguments")))
        request = address._replace(body=dump_json({"jsonrpc": "2.0", **message}))
        return with_headers(request, ("Content-Type", JSON_TYPE), *headers)

    def headers(self, message: JsonObject) -> tuple[Header, ...]:
        """The headers that may be logged."""
        headers = [("Accept", f"{JSON_TYPE}, {EVENT_STREAM}")]
        if self.version:
            headers.append(("MCP-Protocol-Version", self.version))
        if self.version == STATELESS and "method" in message:
            headers.append(("Mcp-Method", message["method"]))
            if name := message.get("params", {}).get("name"):
                headers.append(("Mcp-Name", _header_value(name)))
        return tuple(headers)


def _mirror(header_params: Mapping[str, Sequence[str]], arguments: Json) -> Iterator[Header]:
    """A stateless server may ask for some arguments in headers too, to route by."""
    for name, path in header_params.items():
        value = arguments
        for step in path:
            value = value.get(step) if isinstance(value, dict) else None
        if isinstance(value, str | int | float):
            yield f"Mcp-Param-{name}", _header_value(as_text(value))


def _header_value(text: str) -> str:
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
