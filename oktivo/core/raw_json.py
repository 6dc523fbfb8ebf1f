"""JSON kept as text, since most replies are passed on without anyone looking inside."""

from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from pydantic_core import from_json, to_jsonable_python
from stringzilla import contains, count_byteset, translate

# A piece stays whole only if `from_json` is sure to accept it later. That takes 200 levels of
# nesting, and integers of 4,300 digits.
_LONGEST_PIECE = 4000
_MOST_CONTAINERS_IN_PIECE = 150
_MOST_LEVELS_SPLIT = 20

# Digits read as 0, and whatever ends a number as a comma.
_NUMBER_SHAPES = bytes.maketrans(b"123456789+E]}", b"0000000000e,,")
# Parsed, these are spelled another way: 4.1E15 may be a card or a secret, and 1e999 is null.
_RESPELLED = (b"e0,", b"e00,", b"e000,", b"e0000,", b"0" * 20 + b".")

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_list = msgspec.json.Decoder(list[Raw]).decode
_UNPARSED: Any = object()


class RawJson:
    """A valid object or list, as compact text. Large ones are split into their fields or items."""

    __slots__ = ("_value", "parts", "text")

    def __init__(self, text: bytes, parts: dict[str, Any] | list[Any] | None = None) -> None:
        self.text, self.parts, self._value = text, parts, _UNPARSED

    @classmethod
    def of(cls, parts: dict[str, Any] | list[Any]) -> "RawJson":
        return cls(draft_json(parts), parts)

    @property
    def value(self) -> Any:
        if self._value is _UNPARSED:
            self._value = from_json(self.text)
        return self._value


def _as_writable(value: Any) -> Any:
    return Raw(value.text) if isinstance(value, RawJson) else to_jsonable_python(value)


# Takes a third of the time of `dump_json`, and takes `RawJson` too. It spells 1e+22 as 1e22, so
# requests to endpoints don't go through it.
draft_json = msgspec.json.Encoder(enc_hook=_as_writable).encode


def parsed(value: Any) -> Any:
    """Plain data, from a `RawJson` or one of its parts. Anything else is returned as it is."""
    if isinstance(value, RawJson):
        return value.value
    return from_json(bytes(value)) if isinstance(value, Raw) else value


def read_raw(body: bytes) -> RawJson | None:
    """None if it is anything but an ordinary object or list in UTF-8.

    Its strings are spelled as `draft_json` would, so that no escape hides anything from a search.
    """
    with suppress(ValueError, RecursionError):
        if contains(body, b"\\") and (contains(body, b"\\u") or contains(body, b"\\/")):
            text = draft_json(msgspec.json.decode(body))
        else:
            # Formatting checks all but the encoding.
            body.decode()
            text = msgspec.json.format(body, indent=-1)
        if text.startswith((b"{", b"[")) and not _may_be_respelled(text):
            return RawJson(text) if _is_small(text) else _split(text, _MOST_LEVELS_SPLIT)
    return None


def _may_be_respelled(text: bytes) -> bool:
    return any(map(partial(contains, translate(text, _NUMBER_SHAPES)), _RESPELLED))


def _is_small(piece: Any) -> bool:
    size = len(piece)
    return size < 2 * _MOST_CONTAINERS_IN_PIECE or (
        size <= _LONGEST_PIECE and count_byteset(bytes(piece), b"{[") <= _MOST_CONTAINERS_IN_PIECE
    )


def _split(piece: Any, levels: int) -> RawJson:
    if not levels:
        raise ValueError("Nested too deeply")
    if memoryview(piece)[0] == ord("{"):
        fields = _split_object(piece).items()
        return RawJson.of({name: _part(field, levels) for name, field in fields})
    items = _split_list(piece)
    if max(map(len, items)) < 2 * _MOST_CONTAINERS_IN_PIECE:
        return RawJson(bytes(piece), items)
    return RawJson.of([_part(item, levels) for item in items])


def _part(piece: Raw, levels: int) -> Any:
    if _is_small(piece):
        return piece
    return _split(piece, levels - 1) if memoryview(piece)[0] in b"{[" else parsed(piece)
