"""Truncates what is too long for a model or a log, and marks the cut."""

import re
from heapq import nsmallest

from oktivo.core.jsonvalue import Json, slices_of
from oktivo.core.limits import MAX_LOGGED_BODY_BYTES, MAX_RESULT_BYTES
from oktivo.core.raw_json import RawJson, draft_json, parsed

_NOTES_SHOWN = 8
_ROOM_FOR_NOTES = 1500
_SMALLEST_SHARE = 100
_SMALLEST_FIELD = len('"":0,')
_LAST_NUMBER = re.compile(r"[0-9][0-9 +,\u00a0\u2013-]*\Z")
# A card's number, with a space after every digit.
_LONGEST_NUMBER = 38
_CONTAINERS = frozenset({dict, list})


def cut_result(value: Json, limit: int = MAX_RESULT_BYTES, *, size: int = 0) -> Json:
    """`size` is that of the value's JSON, if it is known. `RawJson` stays so."""
    if (size or _size(value)) <= limit:
        return value
    cut = _Cut(limit)
    kept, left_out = cut.fit(value, limit - _ROOM_FOR_NOTES, "result")[0], cut.left_out
    notes = [note.encode()[-120:].decode(errors="ignore") for note in left_out[:_NOTES_SHOWN]]
    message = "The reply was too long, and has been cut. Ask for less to see the rest."
    told = {"truncated": True, "message": message, "leftOut": notes, "result": kept}
    return RawJson.of(told) if isinstance(value, RawJson) else told


def cut_text(text: str, limit: int = MAX_LOGGED_BODY_BYTES) -> str:
    if len(text) * 4 <= limit or len(data := text.encode()) <= limit:
        return text
    kept = _drop_half_number(data[:limit].decode(errors="ignore"))
    return f"{kept}… [truncated: {len(data) - len(kept.encode())} more bytes]"


def is_cut(value: Json) -> bool:
    """Whether it is what `cut_result` or `cut_text` made of something longer."""
    if isinstance(value, str):
        return "… [truncated: " in value[-60:]
    return isinstance(value, dict) and value.keys() == {"truncated", "message", "leftOut", "result"}


def _drop_half_number(kept: str) -> str:
    """Half a number misleads a model, and half a card's can no longer be known and masked."""
    number = _LAST_NUMBER.search(kept, max(len(kept) - _LONGEST_NUMBER, 0))
    return kept[: number.start()] if number else kept


def _size(value: Json) -> int:
    return len(value.text if isinstance(value, RawJson) else draft_json(value))


class _Cut:
    """One value's cut. It measures each part a bounded number of times, however deep it lies."""

    def __init__(self, limit: int) -> None:
        self.left_out: list[str] = []
        self._limit = limit
        # By id. Each value is kept too, so that no other can get its id.
        self._sizes: dict[int, tuple[Json, int]] = {}

    def fit(self, value: Json, room: int, path: str) -> tuple[Json, int]:
        """A value that is known to be too large, cut to at most `room` bytes, and its new size."""
        if isinstance(value, RawJson) and value.parts:
            parts, size = self.fit(value.parts, room, path)
            return RawJson.of(parts), size
        value = parsed(value)
        if isinstance(value, list):
            return self._fit_list(value, room, path)
        if isinstance(value, dict):
            return self._fit_object(value, room, path)
        text = str(value)
        kept = text[: max(room, 0)]
        while kept and (size := _size(kept)) > room:
            kept = kept[: min(len(kept) * room // size, len(kept) - 1)]
        kept = _drop_half_number(kept)
        self.left_out.append(f"{path}: {len(text) - len(kept)} of {len(text)} characters")
        return kept, _size(kept)

    def _fit_list(self, items: list[Json], room: int, path: str) -> tuple[list[Json], int]:
        kept, used = [], 2
        if items and used + (size := self._measure(items[0]) + 1) <= room:
            count, size = _count_fitting(items, room - used, size)
            kept, used = items[:count], used + size - 1
        elif items and room - used >= _SMALLEST_SHARE:
            first, size = self.fit(items[0], room - used, f"{path}[0]")
            kept, used = [first], used + size
        if len(kept) < len(items):
            self.left_out.insert(0, f"{path}: {len(items) - len(kept)} of {len(items)} items")
        return kept, used

    def _fit_object(self, fields: dict[str, Json], room: int, path: str) -> tuple[Json, int]:
        """Small fields, such as a total or a cursor, stay whole. The large ones share the rest."""
        # Sizes over the limit aren't exact, so they mustn't decide the order.
        sizes = {name: min(self._measure(value), self._limit) for name, value in fields.items()}
        kept, left = {}, room - 2
        most = max(room, 0) // _SMALLEST_FIELD
        for done, name in enumerate(nsmallest(most, fields, key=sizes.__getitem__)):
            label, size = _size(name) + 2, sizes[name]
            share = min(max(left // (len(fields) - done), 10 * _SMALLEST_SHARE), left) - label
            if size <= share:
                kept[name] = fields[name]
            elif share >= _SMALLEST_SHARE:
                kept[name], size = self.fit(fields[name], share, f"{path}.{name}")
            else:
                continue
            left -= label + size
        if len(kept) < len(fields):
            self.left_out.insert(0, f"{path}: {len(fields) - len(kept)} of {len(fields)} fields")
        return {name: kept[name] for name in fields if name in kept}, room - left - bool(kept)

    def _measure(self, value: Json) -> int:
        """Its size, or some size over the limit. What `fit` may open is measured by its parts."""
        if type(value) not in _CONTAINERS or not value:
            return _size(value)
        if known := self._sizes.get(id(value)):
            return known[1]
        if isinstance(value, list):
            size = 2 + self._measure(value[0])
            for part in slices_of(value, 1):
                if size > self._limit:
                    break
                size += _size(part) - 1
        elif _CONTAINERS.isdisjoint(map(type, value.values())):
            size = _size(value)
        else:
            size = 1 + sum(_size(name) + 2 + self._measure(item) for name, item in value.items())
        self._sizes[id(value)] = value, size
        return size


def _count_fitting(items: list[Json], room: int, used: int) -> tuple[int, int]:
    """How many items fit, and their size with commas. The first, of size `used`, does."""
    count = 1
    for part in slices_of(items, 1):
        if used + (size := _size(part) - 1) <= room:
            count, used = count + len(part), used + size
            continue
        for item in part:
            if used + (size := _size(item) + 1) > room:
                return count, used
            count, used = count + 1, used + size
    return count, used
