"""Snippets for a page: at this server's address, and calling a real tool with made-up arguments."""

from django.http import HttpRequest

from oktivo.core.formats.platforms import KEY_PLACEHOLDER
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import TYPES
from oktivo.web.pages.agents.snippets import Snippet, list_snippets
from oktivo.web.pages.base import site_url

_FORMATS = {"date": "2030-01-31", "date-time": "2030-01-31T14:30:00Z", "email": "ana@example.com"}


def write_snippets(
    request: HttpRequest, agent_id: str, tool: ToolSpec | None, key: str = ""
) -> list[Snippet]:
    call: JsonObject = {}
    if tool:
        call = {"tool_name": tool.tool_name, "arguments": _make_up(tool.parameter_schema)}
    return list_snippets(agent_id, site_url(request), key or KEY_PLACEHOLDER, **call)


def _make_up(rules: Json) -> Json:
    """A plain value for a schema. It doesn't try to meet a pattern."""
    if not isinstance(rules, dict):
        return None
    if offered := rules.get("examples") or rules.get("enum"):
        return offered[0]
    if speech_type := TYPES.get(str(rules.get("x-type"))):
        return speech_type.example
    kind = rules.get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = rules.get("properties", {})
            return {name: _make_up(properties.get(name)) for name in rules.get("required", ())}
        case "array":
            return [_make_up(rules.get("items"))]
        case "integer" | "number":
            return rules.get("minimum", 1)
        case "boolean":
            return True
    return rules.get("const", _FORMATS.get(rules.get("format", ""), "example"))
