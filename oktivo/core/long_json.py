"""Parses long JSON a piece at a time, since a parser holds the interpreter's lock until it ends.

The text is cut at commas. Each piece is made whole, by reopening and closing the lists and objects
that the cuts go through, and its value is joined to that of the pieces before it.
"""

import json
import re
import secrets
from collections.abc import Iterator

from pydantic_core import from_json
from stringzilla import contains, translate

from oktivo.core.jsonvalue import Json

# Takes 5 ms for ordinary JSON, and up to three times that.
PARSED_AT_ONCE = 1_000_000
_PIECE_BYTES = 64_000
_LONG_INTEGER = 100
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
# These mark where a container was cut. No sender can guess them.
_BEFORE, _AFTER = secrets.token_hex(8), secrets.token_hex(8)
_OPENINGS = {ord("["): "[", ord("{"): f'{{"{_BEFORE}":'}
_CLOSINGS = {ord("["): f',"{_AFTER}"]', ord("{"): f',"{_AFTER}":0}}'}
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# Valid JSON has at most one key for each level between two commas.
_UP_TO_COMMA = re.compile(rb'(?:[^",]++|"[^"]*+"){0,1000}+(?=,)')


def parse_long(text: str) -> Json:
    """Gives what `from_json` gives, and raises `ValueError` where it does."""
    if len(text) <= PARSED_AT_ONCE:
        return from_json(text)
    whole = None
    for piece, depth in _pieces(text.encode()):
        value = from_json(piece)
        if contains(translate(piece, _DIGITS_ALIKE), b"0" * _LONG_INTEGER):
            value = json.loads(piece, parse_int=_read_integer)
        whole = _join(whole, value, depth) if depth else value
    return whole


class _LongInteger(int):
    """Slow to write. `draft_json` calls its hook for a subclass, which lets other threads run."""


def _read_integer(digits: str) -> int:
    return int(digits) if len(digits) < _LONG_INTEGER else _LongInteger(digits)


def _pieces(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Each piece, made whole, and the number of containers that it reopens."""
    # With these gone, each quote starts or ends a string.
    plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    start, opening, depth, open_brackets = 0, "", 0, bytearray()
    while end := _next_cut(plain, start):
        outside = b"".join(plain[start:end].split(b'"')[::2])
        for bracket in outside.translate(None, _NOT_BRACKETS):
            if bracket in _OPENINGS:
                open_brackets.append(bracket)
            else:
                del open_brackets[-1:]
        closing = open_brackets[::-1].decode().translate(_CLOSINGS)
        yield opening.encode() + data[start:end] + closing.encode(), depth
        # The piece starts with its comma, so the innermost container needs something before it.
        start, depth = end, len(open_brackets)
        opening = open_brackets.decode().translate(_OPENINGS) + "0"
    yield opening.encode() + data[start:], depth


def _next_cut(plain: bytes, start: int) -> int | None:
    """The first comma outside a string, after a piece's length."""
    place = start + _PIECE_BYTES
    if plain.count(b'"', start, place) % 2:
        place = plain.rindex(b'"', start, place)
    match = _UP_TO_COMMA.match(plain, place)
    return match.end() if match else None


def _join(head: Json, tail: Json, depth: int) -> Json:
    """Adds to `head`, which was cut `depth` containers down, the part that goes on from there."""
    if isinstance(head, list):
        head.pop()
        if depth > 1:
            _join(head[-1], tail[0], depth - 1)
        head += tail[1:]
        return head
    del head[_AFTER]
    rest = tail.pop(_BEFORE)
    if depth > 1:
        # It isn't the last field if it repeats an earlier one's name.
        _join(next(filter(_was_cut, reversed(head.values()))), rest, depth - 1)
    head |= tail
    return head


def _was_cut(value: Json) -> bool:
    if isinstance(value, list):
        return value[-1:] == [_AFTER]
    return isinstance(value, dict) and _AFTER in value
