"""Finds text that a server has escaped, by undoing escapes: no two languages pick the same ones."""

import html
import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from urllib.parse import unquote

from oktivo.core.long_text import WINDOW, search

Span = tuple[int, int]

# As in a URL inside a URL, or HTML inside JSON text.
_LAYERS = 2
_LONGEST_ESCAPE = 13
_remembered = lru_cache(maxsize=4096)


@_remembered
def _read_percent(escape: str) -> str:
    # Byte by byte, so UTF-8 comes out as a server that reads it as Latin-1 would echo it.
    return chr(int(escape[2:], 16)) if escape[1] == "u" else unquote(escape, "latin-1")


@_remembered
def _read_backslash(escape: str) -> str:
    if escape[1:-2] == "x":
        return chr(int(escape[2:], 16))
    return json.loads(f'"{escape}"') if escape[1] in "ubfnrt" else escape[1]


# Escapes are undone one kind at a time, so that a secret's own `%41` survives an HTML echo.
_KINDS: tuple[tuple[str, re.Pattern[str], Callable[[str], str]], ...] = (
    ("%", re.compile(r"(%(?:u[0-9A-Fa-f]{2})?[0-9A-Fa-f]{2})"), _read_percent),
    ("&", re.compile(r"(&#?[0-9A-Za-z]{1,10};)"), _remembered(html.unescape)),
    (
        "\\",
        re.compile(
            r"(\\(?:u[dD][89abAB][0-9A-Fa-f]{2}\\u[0-9A-Fa-f]{4}|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}"
            r"|[bfnrt]|[^0-9A-Za-z]))"
        ),
        _read_backslash,
    ),
)

_ALPHANUMERIC_HEX = "(?:3[0-9]|[46][1-9A-Fa-f]|[57][0-9Aa])"
_ALPHANUMERIC_DECIMAL = "(?:4[89]|5[0-7]|6[5-9]|[78][0-9]|9[07-9]|1[01][0-9]|12[0-2])"
_ALPHANUMERIC_ENTITY = f"(?:0*+{_ALPHANUMERIC_DECIMAL}|[xX]0*+{_ALPHANUMERIC_HEX})"
# By first character, which is far quicker to look for than the pattern.
_ESCAPED_ALPHANUMERICS = (
    ("#", re.compile(f"#{_ALPHANUMERIC_ENTITY};")),
    ("%", re.compile(f"%(?:(?:25)?(?:u00)?{_ALPHANUMERIC_HEX}|23{_ALPHANUMERIC_ENTITY}%3[Bb])")),
    ("\\", re.compile(rf"\\(?:u00|x){_ALPHANUMERIC_HEX}")),
)


def escapes_alphanumerics(text: str) -> bool:
    """Whether it has an escaped ASCII letter or digit, which few encoders write."""
    return any(first in text and search(pattern, text) for first, pattern in _ESCAPED_ALPHANUMERICS)


def find_escaped(
    text: str, find: Callable[[str], Iterable[Span]], layers: int = _LAYERS
) -> Iterator[Span]:
    """Where `find` finds something, in the text as it is or once it is unescaped."""
    yield from find(text)
    for first, pattern, read in _KINDS if layers else ():
        if first in text and search(pattern, text):
            unescaped = _Unescaped(text, pattern, read)
            for start, end in find_escaped(unescaped.text, find, layers - 1):
                yield unescaped.origin_of(start), unescaped.origin_of(end)


class _Unescaped:
    """A text with one kind of escape undone, a window at a time."""

    def __init__(self, original: str, pattern: re.Pattern[str], read: Callable[[str], str]) -> None:
        self._original, self._pattern, self._read = original, pattern, read
        # Where each window starts, in the original and in the text.
        self._origins: list[int] = []
        self._starts: list[int] = []
        # By window, and only where something was found: where its escapes end, in the same two.
        self._ends: dict[int, tuple[array[int], array[int]]] = {}
        windows, origin, start = [], 0, 0
        while origin < len(original):
            self._origins.append(origin)
            self._starts.append(start)
            escaped, plain = self._split(origin)
            windows.append("".join(plain))
            origin, start = origin + len("".join(escaped)), start + len(windows[-1])
        self.text = "".join(windows)

    def origin_of(self, place: int) -> int:
        window = bisect_right(self._starts, place) - 1
        if window not in self._ends:
            escaped, plain = self._split(origin := self._origins[window])
            self._ends[window] = _ends(escaped, origin), _ends(plain, self._starts[window])
        origins, ends = self._ends[window]
        last = bisect_right(ends, place) - 1
        return origins[last] + place - ends[last]

    def _split(self, origin: int) -> tuple[list[str], list[str]]:
        """A window's plain stretches and escapes by turns, as they are written and as they read."""
        escaped = self._pattern.split(self._original[origin : origin + WINDOW])
        if origin + WINDOW < len(self._original):
            # The window may end inside an escape, so its end is left for the next.
            if len(escaped[-1]) > _LONGEST_ESCAPE:
                escaped[-1] = escaped[-1][:-_LONGEST_ESCAPE]
            else:
                del escaped[-2:]
        plain = escaped.copy()
        plain[1::2] = map(self._read, escaped[1::2])
        return escaped, plain


def _ends(parts: list[str], start: int) -> "array[int]":
    """`start`, and the end of each second part."""
    return array("I", accumulate(map(len, parts), initial=start))[::2]
