"""Calls that a model writes in its text, when it can't or won't give structured ones."""

import re
from collections.abc import Iterator, Mapping

from oktivo.core.jsonvalue import Json, JsonObject, parse_if_json
from oktivo.core.spec import ToolSpec

_MARK = "Tool:"
_CALL = re.compile(
    r"^[ \t]*Tool:[ \t]*(?P<name>[A-Za-z_][A-Za-z0-9_-]{0,63})"
    r"(?:\((?P<object>\{.*\})?\)[ \t]*\r?$|[ \t]*\r?\n[ \t]*Tool-Args:(?P<values>.*)$)\n?",
    re.MULTILINE,
)


def split_calls(text: str, tools: Mapping[str, ToolSpec]) -> tuple[str, list[tuple[str, Json]]]:
    """Returns the text without its calls, and each call's name and arguments."""
    calls: list[tuple[str, Json]] = []
    for match in _CALL.finditer(text):
        name, values = match["name"], match["values"]
        parameters = list(tools[name].parameters) if name in tools else []
        calls.append(
            (name, match["object"] if values is None else _name_values(values, parameters))
        )
    return _CALL.sub("", text), calls


def ends_in_call(text: str) -> bool:
    return text.rpartition("\n")[2].lstrip(" \t").startswith((_MARK, "Tool-Args:"))


class TextFilter:
    """Passes streamed text on, up to the first line that may turn out to be a tool call."""

    def __init__(self) -> None:
        self.passed = 0
        self._held = ""
        self._is_mid_line = False
        self._is_stopped = False

    def add(self, piece: str) -> str:
        spoken = ""
        for part in re.findall(r"[^\n]*\n|[^\n]+", piece):
            if self._is_stopped:
                break
            self._held += part
            start = self._held.lstrip(" \t")
            self._is_stopped = not self._is_mid_line and start.startswith(_MARK)
            if self._is_mid_line or not (self._is_stopped or _MARK.startswith(start)):
                spoken, self._held = spoken + self._held, ""
                self._is_mid_line = not part.endswith("\n")
        self.passed += len(spoken)
        return spoken


def _name_values(written: str, parameters: list[str]) -> JsonObject:
    """Values with no parameter go under `args`, which only an open schema accepts."""
    values = list(_split_values(written.strip()))
    arguments = {
        name: parse_if_json(value)
        if value.startswith(('"', "[", "{")) or value == "null"
        else value
        for name, value in zip(parameters, values, strict=False)
        if value
    }
    if spare := values[len(parameters) :]:
        arguments["args"] = [parse_if_json(value) for value in spare]
    return arguments


def _split_values(written: str) -> Iterator[str]:
    """Splits at each comma that isn't inside a quoted string, a list or an object."""
    start = depth = 0
    for token in re.finditer(r'"(?:[^"\\]|\\.)*+"?|[][{},]', written):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "," and depth <= 0:
            yield written[start : token.start()].strip()
            start = token.end()
    if written:
        yield written[start:].strip()
