"""A change to one field, as lines that a person can read."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from pydantic.alias_generators import to_snake

from oktivo.core.jsonvalue import Json, json_text
from tools_app.history import Change

_LABELS = {
    "toolName": "Name",
    "toolDescription": "Description",
    "parameterSchema": "Parameters",
    "baseUrl": "Base URL",
    "auth": "Credential",
    "customerUID": "Customer",
    "isActive": "Active",
    "timeoutMs": "Timeout (ms)",
    "repeatWindowMs": "Repeat window (ms)",
    "fixedParams": "Fixed parameters",
    "sensitiveParams": "Sensitive parameters",
    "parentToolId": "Parent tool",
}
_CONTEXT = 3
# Matching is quadratic at worst, so a longer stretch shows as replaced whole.
_MOST_MATCHED = 500
_MOST_SHOWN = 200


@dataclass(frozen=True, slots=True)
class Line:
    kind: Literal["same", "removed", "added", "gap"]
    text: str


@dataclass(frozen=True, slots=True)
class Diff:
    label: str
    # Empty when only a secret changed.
    lines: list[Line]


def diff_change(change: Change) -> Diff:
    label = _LABELS.get(change.field) or to_snake(change.field).replace("_", " ").capitalize()
    return Diff(label, _compare(_write(change.before), _write(change.after)))


def _write(value: Json) -> list[str]:
    if isinstance(value, bool):
        return ["Yes" if value else "No"]
    if value in (None, "", [], {}):
        return []
    return re.split(r"\r?\n", value if isinstance(value, str) else json_text(value, indent=2))


def _compare(before: list[str], after: list[str]) -> list[Line]:
    if before == after:
        return []
    start = max(_count_same(before, after) - _CONTEXT, 0)
    end = max(_count_same(before[start:][::-1], after[start:][::-1]) - _CONTEXT, 0)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(old), len(new)) > _MOST_MATCHED:
        return _mark("removed", old) + _mark("added", new)
    lines = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        if lines:
            lines.append(Line("gap", "…"))
        for tag, a, b, c, d in group:
            if tag == "equal":
                lines += _mark("same", old[a:b])
            else:
                lines += _mark("removed", old[a:b]) + _mark("added", new[c:d])
    return lines


def _count_same(before: list[str], after: list[str]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((n for n, (old, new) in pairs if old != new), min(len(before), len(after)))


def _mark(kind: Literal["same", "removed", "added"], texts: list[str]) -> list[Line]:
    lines = [Line(kind, text) for text in texts[:_MOST_SHOWN]]
    if left := len(texts) - len(lines):
        lines.append(Line("gap", f"… and {left:,} more lines {kind}"))
    return lines
