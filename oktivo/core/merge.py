"""Brings a source's changes into a tool, and keeps what was edited here: a three-way merge."""

from collections.abc import Collection
from dataclasses import dataclass

from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.spec import ToolSpec

_ABSENT: Json = ...
_ROWS = ("query", "headers")


@dataclass(frozen=True, slots=True)
class Merge:
    fields: JsonObject
    # The fields in which both sides changed the same thing. The edit made here stays.
    kept: list[str]


def merge_tool(ours: ToolSpec, old: ToolSpec, new: ToolSpec, names: Collection[str]) -> Merge:
    """`ours` with what changed from `old` to `new` in the fields of these `names`."""
    sides = [spec.to_json() for spec in (ours, old, new)]
    gone = old.parameters.keys() - new.parameters.keys()
    fields: JsonObject = {}
    kept = []
    for name in names:
        clashes: list[Json] = []
        values = [side[name] for side in sides]
        if name in _ROWS:
            rows = _merge(*map(_by_key, values), clashes=clashes)
            fields[name] = [row for namesakes in rows.values() for row in namesakes]
        else:
            fields[name] = _merge(*values, clashes=clashes, is_set=name == "sendNull")
        if clashes:
            kept.append(name)
    fixed = {name: value for name, value in ours.fixed_params.items() if name not in gone}
    schema = fields["parameterSchema"]
    asked = {k: v for k, v in schema["properties"].items() if k not in gone and k not in fixed}
    required = [name for name in schema["required"] if name in asked]
    fields |= {
        "parameterSchema": {**schema, "properties": asked, "required": required},
        "fixedParams": fixed,
        "sendNull": [name for name in fields["sendNull"] if name in asked or name in fixed],
    }
    # A read that was marked here says nothing of a new method.
    if fields["effect"] == ours.effect and fields.get("method", "GET") not in ("GET", ours.method):
        fields["effect"] = "write"
    return Merge(fields, kept)


def _merge(ours: Json, old: Json, new: Json, *, clashes: list[Json], is_set: bool = False) -> Json:
    if _is_same(old, new) or _is_same(ours, new):
        return ours
    if _is_same(ours, old) or new is _ABSENT:
        return new
    before = {} if old is _ABSENT else old
    if isinstance(ours, dict) and isinstance(before, dict) and isinstance(new, dict):
        merged = {
            key: _merge(
                *(side.get(key, _ABSENT) for side in (ours, before, new)),
                clashes=clashes,
                is_set=key == "required",
            )
            for key in {**ours, **new}
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if is_set and all(isinstance(side, list) for side in (ours, old, new)):
        staying = [each for each in ours if each in new or each not in old]
        return staying + [each for each in new if each not in old and each not in ours]
    clashes.append(new)
    return ours


def _is_same(one: Json, other: Json) -> bool:
    # Compared as text, since Python treats 1 as True.
    return one is other if _ABSENT in (one, other) else json_text(one) == json_text(other)


def _by_key(rows: list[JsonObject]) -> JsonObject:
    keyed: JsonObject = {}
    for row in rows:
        keyed.setdefault(row["key"], []).append(row)
    return keyed
