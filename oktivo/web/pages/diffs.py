"""A change to one field, as lines that a person can read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import yaml

from oktivo.core.agent import AgentSpec
from oktivo.core.field_roles import label_of
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.spec import ToolSpec
from tools_app.history import Change

# What a revision holds beside the spec, whose fields carry their own labels.
_LABELS = {"auth": "Credential", "customerUID": "Customer", "openToAll": "Open to all customers"}
# A YAML list's dash would read as the mark of a removed line.
_LIST_DASH = re.compile(r"^( *)- ", re.MULTILINE)
_CONTEXT = 3
# Matching is quadratic at worst, so a longer stretch shows as replaced whole.
_MOST_MATCHED = 500
_MOST_SHOWN = 200


@dataclass(frozen=True, slots=True)
class DiffLine:
    kind: Literal["same", "removed", "added", "gap"]
    text: str


@dataclass(frozen=True, slots=True)
class Diff:
    label: str
    # Empty when only a secret changed.
    lines: list[DiffLine]


def diff_change(change: Change, *, is_whole: bool = False) -> Diff:
    """Cuts a long run of changed lines, unless `is_whole`."""
    label = _LABELS.get(change.field) or label_of(change.field, ToolSpec, AgentSpec)
    write = _write_rows if change.field in ("headers", "query") else _write
    return Diff(
        label,
        _compare(write(change.before), write(change.after), None if is_whole else _MOST_SHOWN),
    )


def read_marked_lines(lines: Sequence[str]) -> list[DiffLine]:
    """For a diff whose lines start with +, - or a space, as the API gives a configuration's."""
    return [
        DiffLine("added" if line[0] == "+" else "removed" if line[0] == "-" else "same", line[1:])
        for line in lines
    ]


def _write_rows(rows: list[JsonObject] | None) -> list[str]:
    return [
        f"{row['key']}: {row['value']}"
        + ("" if row.get("style") in (None, "repeat") else f" (style: {row['style']})")
        + ("" if row["enabled"] else " (off)")
        for row in rows or ()
    ]


def _write(value: Json) -> list[str]:
    if isinstance(value, bool):
        return ["Yes" if value else "No"]
    if value in (None, "", [], {}):
        return []
    if not isinstance(value, dict | list):
        return str(value).split("\n")
    # YAML diffs cleanly, since no bracket or comma changes along with a neighbouring line.
    text = yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=-1)
    return _LIST_DASH.sub(r"\1• ", text).splitlines()


def _compare(before: list[str], after: list[str], most: int | None) -> list[DiffLine]:
    if before == after:
        return []
    start = max(_count_same(before, after) - _CONTEXT, 0)
    end = max(_count_same(before[start:][::-1], after[start:][::-1]) - _CONTEXT, 0)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(old), len(new)) > _MOST_MATCHED:
        return _mark("removed", old, most) + _mark("added", new, most)
    lines: list[DiffLine] = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        if lines:
            lines.append(DiffLine("gap", "…"))
        for tag, a, b, c, d in group:
            if tag == "equal":
                lines += _mark("same", old[a:b], most)
            else:
                lines += _mark("removed", old[a:b], most) + _mark("added", new[c:d], most)
    return lines


def _count_same(before: list[str], after: list[str]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((n for n, (old, new) in pairs if old != new), min(len(before), len(after)))


def _mark(
    kind: Literal["same", "removed", "added"], texts: list[str], most: int | None
) -> list[DiffLine]:
    lines = [DiffLine(kind, text) for text in texts[:most]]
    if left := len(texts) - len(lines):
        lines.append(DiffLine("gap", f"… and {left:,} more lines {kind}"))
    return lines
