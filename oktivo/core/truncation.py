"""Truncates what is too long for a model or a log, and marks the cut."""

import re

from oktivo.core.jsonvalue import Json, dump_json
from oktivo.core.limits import MAX_LOGGED_BODY_BYTES, MAX_RESULT_BYTES

_NOTES_SHOWN = 8
_ROOM_FOR_NOTES = 1500
_SMALLEST_SHARE = 100
_LAST_NUMBER = re.compile(r"[0-9][0-9 +,\u00a0\u2013-]*\Z")
# A card's number, with a space after every digit.
_LONGEST_NUMBER = 38


def cut_result(value: Json, limit: int = MAX_RESULT_BYTES) -> Json:
    if _size(value) <= limit:
        return value
    left_out: list[str] = []
    kept = _fit(value, limit - _ROOM_FOR_NOTES, "result", left_out)
    notes = [note.encode()[-120:].decode(errors="ignore") for note in left_out[:_NOTES_SHOWN]]
    message = "The reply was too long, and has been cut. Ask for less to see the rest."
    return {"truncated": True, "message": message, "leftOut": notes, "result": kept}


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
    return len(dump_json(value))


def _fit(value: Json, room: int, path: str, left_out: list[str]) -> Json:
    """A value that is known to be too large, cut to at most `room` bytes."""
    if isinstance(value, list):
        return _fit_list(value, room, path, left_out)
    if isinstance(value, dict):
        return _fit_object(value, room, path, left_out)
    text = str(value)
    kept = text[: max(room, 0)]
    while kept and (size := _size(kept)) > room:
        kept = kept[: min(len(kept) * room // size, len(kept) - 1)]
    kept = _drop_half_number(kept)
    left_out.append(f"{path}: {len(text) - len(kept)} of {len(text)} characters")
    return kept


def _fit_list(items: list[Json], room: int, path: str, left_out: list[str]) -> list[Json]:
    kept, room = [], room - 2
    for item in items:
        if (size := _size(item) + 1) > room:
            break
        kept.append(item)
        room -= size
    if not kept and room >= _SMALLEST_SHARE:
        kept.append(_fit(items[0], room, f"{path}[0]", left_out))
    if len(kept) < len(items):
        left_out.insert(0, f"{path}: {len(items) - len(kept)} of {len(items)} items")
    return kept


def _fit_object(fields: dict[str, Json], room: int, path: str, left_out: list[str]) -> Json:
    """Small fields, such as a total or a cursor, stay whole. The large ones share the rest."""
    sizes = {name: _size(value) for name, value in fields.items()}
    kept, room = {}, room - 2
    for done, name in enumerate(sorted(fields, key=sizes.__getitem__)):
        label = _size(name) + 2
        share = min(max(room // (len(fields) - done), 10 * _SMALLEST_SHARE), room) - label
        if sizes[name] <= share:
            kept[name] = fields[name]
        elif share >= _SMALLEST_SHARE:
            kept[name] = _fit(fields[name], share, f"{path}.{name}", left_out)
        else:
            continue
        room -= label + _size(kept[name])
    if len(kept) < len(fields):
        left_out.insert(0, f"{path}: {len(fields) - len(kept)} of {len(fields)} fields")
    return {name: kept[name] for name in fields if name in kept}
