"""JSON in and out, keeping long integers and the order of keys."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from oktivo.core.errors import Invalid
from oktivo.core.limits import MAX_JSON_DEPTH
from oktivo.core.raw_json import RawJson, draft_json, parsed

Json = Any
JsonObject = dict[str, Any]
Search = Callable[[bytes], object]
Change = Callable[[Json], Json]

_ITEMS_PER_SLICE = 64
_ITEMS_PARSED_TOGETHER = 8
_TOO_DEEP = f"JSON may be nested {MAX_JSON_DEPTH} levels deep at most"


def parse_json(data: bytes | str) -> Json:
    """Read JSON that a user sent. Raises `Invalid`, naming the place."""
    raw = (data.encode() if isinstance(data, str) else data).removeprefix(b"\xef\xbb\xbf")
    try:
        value = from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Invalid(_TOO_DEEP) from None
        raise Invalid(f"Not valid JSON: {error}") from None
    # Counting brackets is far cheaper than walking, and rules out nearly every document.
    if raw.count(b"{") + raw.count(b"[") > MAX_JSON_DEPTH and depth_of(value) > MAX_JSON_DEPTH:
        raise Invalid(_TOO_DEEP)
    return value


def parse_stored(data: bytes | str) -> Json:
    """Read JSON that we wrote. It may wrap a reply that is as deep as `from_json` can read."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data)


def parse_if_json(value: Json) -> Json:
    """Text that is JSON as the value that it spells, and anything else as it is."""
    with suppress(Invalid):
        return parse_json(value) if isinstance(value, str) else value
    return value


def parse_object(data: bytes | str) -> JsonObject:
    """Read a request's body. An empty one is an empty object."""
    value = parse_json(data) if data else {}
    if not isinstance(value, dict):
        raise Invalid("The body must be a JSON object")
    return value


def dump_json(value: Json, *, indent: int | None = None) -> bytes:
    return to_json(value, indent=indent, inf_nan_mode="null")


def json_text(value: Json, *, indent: int | None = None) -> str:
    return dump_json(value, indent=indent).decode()


def as_text(value: Json) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json_text(value)


def slices_of(
    items: list[Json], start: int = 0, *, size: int = _ITEMS_PER_SLICE
) -> Iterator[list[Json]]:
    return (items[at : at + size] for at in range(start, len(items), size))


def map_suspects(value: Json, is_suspect: Search, change: Change, levels: int = 4) -> Json:
    """Applies `change` to a large value, but skips each slice of a list whose JSON isn't suspect.

    `change` must treat a list as it treats its items, and an object as it treats its fields.
    """
    if isinstance(value, RawJson):
        return _map_raw(value, is_suspect, change)
    if isinstance(value, list) and len(value) > _ITEMS_PER_SLICE:
        changed: list[Json] = []
        for part in slices_of(value):
            changed += change(part) if is_suspect(draft_json(part)) else part
        return changed
    if not (levels and isinstance(value, dict) and len(value) <= _ITEMS_PER_SLICE):
        return change(value)
    fields: JsonObject = {}
    for key, item in value.items():
        if isinstance(item, dict | list) and not is_suspect(draft_json({key: None})):
            fields[key] = map_suspects(item, is_suspect, change, levels - 1)
        else:
            fields |= change({key: item})
    return fields


def _map_raw(raw: RawJson, is_suspect: Search, change: Change) -> Json:
    """Parses only the parts that are suspect."""
    if not raw.parts:
        return change(raw.value)
    if isinstance(raw.parts, list):
        return RawJson.of(_map_raw_items(raw.parts, is_suspect, change))
    fields: JsonObject = {}
    for key, item in raw.parts.items():
        if isinstance(item, RawJson) and not is_suspect(draft_json({key: None})):
            fields[key] = _map_raw(item, is_suspect, change)
        elif is_suspect(draft_json({key: item})):
            fields |= change({key: parsed(item)})
        else:
            fields[key] = item
    return RawJson.of(fields)


def _map_raw_items(items: list[Json], is_suspect: Search, change: Change) -> list[Json]:
    size = _ITEMS_PER_SLICE if len(items) > _ITEMS_PER_SLICE else _ITEMS_PARSED_TOGETHER
    changed: list[Json] = []
    for part in slices_of(items, size=size):
        if not is_suspect(draft_json(part)):
            changed += part
        elif len(part) > _ITEMS_PARSED_TOGETHER:
            changed += _map_raw_items(part, is_suspect, change)
        else:
            changed += change(list(map(parsed, part)))
    return changed


def comparable(value: Json) -> Json:
    """The value with 10.0 as 10, since a model writes the same number both ways."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def put_at(holder: Json, path: Sequence[str], value: Json) -> None:
    """Sets a value deep inside. A longer path wins over one that ends on its way."""
    *steps, last = path
    for step in steps:
        if not isinstance(holder.get(step), dict):
            holder[step] = {}
        holder = holder[step]
    holder.setdefault(last, value)


def depth_of(value: Json) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth
