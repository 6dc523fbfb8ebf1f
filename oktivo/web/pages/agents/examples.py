"""Snippets for a page: at this server's address, and calling a real tool with made-up arguments."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from string import printable

from django.http import HttpRequest

from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.checks import missing_variables, placeholders_of
from oktivo.core.formats.platforms import KEY_PLACEHOLDER
from oktivo.core.jsonvalue import Json, JsonObject, put_at
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import TYPES
from oktivo.web.pages.agents.snippets import Snippet, list_snippets
from oktivo.web.pages.base import site_url

_FORMATS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T14:30:00Z",
    "time": "14:30:00Z",
    "email": "ana@example.com",
    "uri": "https://example.com",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
_CALLER_VALUES = {"email": _FORMATS["email"], CALLER_NUMBER: "+14155550100"}
# One character or class of a pattern, and the least number of times that it comes.
_PATTERN_PART = re.compile(r"(\\.|\[[^][]*\]|[^^$()?*+])(?:\{(\d{1,2})[\d,]*\})?")


def write_snippets(
    request: HttpRequest,
    agent_id: str,
    tool: ToolSpec | None,
    key: str = "",
    caller: JsonObject | None = None,
) -> list[Snippet]:
    return list_snippets(
        agent_id,
        site_url(request),
        key or KEY_PLACEHOLDER,
        tool_name=tool.tool_name if tool else "",
        arguments=_make_up(tool.parameter_schema) if tool else None,
        caller=caller,
    )


def make_up_caller(tools: Iterable[ToolSpec], variables: Collection[str]) -> JsonObject:
    """The `user` and `variables` that these tools need from each call, given the agent's own."""
    caller: JsonObject = {}
    for tool in tools:
        paths: list[tuple[str, ...]] = [
            ("variables", name) for name in missing_variables(tool, variables)
        ]
        paths += [
            ("user", "id") if each.path[0] == "creds" else ("user", *each.path)
            for each in placeholders_of(tool)
            if each.source == "user"
        ]
        for path in paths:
            put_at(caller, path, _CALLER_VALUES.get(path[-1], "example"))
    return caller


def _make_up(rules: Json) -> Json:
    if not isinstance(rules, dict):
        return None
    if offered := rules.get("examples") or rules.get("enum"):
        return offered[0]
    if (given := rules.get("const", rules.get("default"))) is not None:
        return given
    if (pattern := rules.get("pattern")) and rules.get("x-type") in (None, "code"):
        return _match(pattern[:500])
    kind = rules.get("type")
    if kind != "integer" and (speech_type := TYPES.get(str(rules.get("x-type")))):
        if year := {"past": "1990", "future": "2099"}.get(rules.get("x-when", "")):
            return year + str(speech_type.example)[4:]
        return speech_type.example
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = rules.get("properties", {})
            return {name: _make_up(properties.get(name)) for name in rules.get("required", ())}
        case "array":
            return [_make_up(rules.get("items"))]
        case "integer" | "number":
            above = rules.get("exclusiveMinimum", 0) + 1
            return rules.get("minimum", min(above, rules.get("maximum", above)))
        case "boolean":
            return True
    text = "example".ljust(min(int(rules.get("minLength", 0)), 100), "x")
    return _FORMATS.get(rules.get("format", ""), text[: int(rules.get("maxLength", 100))])


def _match(pattern: str) -> str:
    """Text for a plain pattern such as `^ORD-[0-9]{5}$`. It is only a guess for an involved one."""
    first_choices = re.sub(r"\|[^)]*", "", pattern.replace("(?:", "("))
    text = ""
    for part, count in _PATTERN_PART.findall(first_choices):
        with suppress(re.error):
            fits = (char for char in "1A" + printable if re.fullmatch(part, char))
            text += next(fits, "") * int(count or 1)
    return text
