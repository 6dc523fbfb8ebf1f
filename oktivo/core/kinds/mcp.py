"""A `tools/call` to an MCP server, under the server's own names."""

from typing import TYPE_CHECKING

from oktivo.core.jsonvalue import JsonObject
from oktivo.core.kinds.base import ToolKind
from oktivo.core.placeholders import Values

if TYPE_CHECKING:
    from oktivo.core.spec import ToolSpec


def _envelope(spec: "ToolSpec", values: Values, inputs: JsonObject, call_id: str) -> JsonObject:
    remote = spec.remote
    arguments = {remote.parameter_names.get(name, name): value for name, value in inputs.items()}
    params = {"name": remote.name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}


KIND = ToolKind(
    family="mcp",
    title="MCP",
    summary="A tool of an MCP server.",
    badge="MCP",
    is_from_server=True,
    always_posts=True,
    envelope=_envelope,
)
