"""Finds text that a server has escaped, by undoing escapes: no two languages pick the same ones."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from urllib.parse import unquote

Span = tuple[int, int]

# As in a URL inside a URL, or HTML inside JSON text.
_LAYERS = 2


def _read_percent(escape: str) -> str:
    # Byte by byte, so UTF-8 comes out as a server that reads it as Latin-1 would echo it.
    return chr(int(escape[2:], 16)) if escape[1] == "u" else unquote(escape, "latin-1")


def _read_backslash(escape: str) -> str:
    if escape[1:-2] == "x":
        return chr(int(escape[2:], 16))
    return json.loads(f'"{escape}"') if escape[1] in "ubfnrt" else escape[1]


# Escapes are undone one kind at a time, so that a secret's own `%41` survives an HTML echo.
_KINDS: tuple[tuple[re.Pattern[str], Callable[[str], str]], ...] = (
    (re.compile(r"%(?:u[0-9A-Fa-f]{2})?[0-9A-Fa-f]{2}"), _read_percent),
    (re.compile(r"&#?[0-9A-Za-z]{1,10};"), html.unescape),
    (
        re.compile(
            r"\\(?:u[dD][89abAB][0-9A-Fa-f]{2}\\u[0-9A-Fa-f]{4}|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}"
            r"|[bfnrt]|[^0-9A-Za-z])"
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
    return any(first in text and pattern.search(text) for first, pattern in _ESCAPED_ALPHANUMERICS)


def find_escaped(
    text: str, find: Callable[[str], Collection[Span]], layers: int = _LAYERS
) -> Iterator[Span]:
    """Where `find` finds something, in the text as it is or once it is unescaped."""
    yield from find(text)
    for pattern, read in _KINDS if layers else ():
        if pattern.search(text):
            plain, origin_of = _unescape(text, pattern, read)
            for start, end in find_escaped(plain, find, layers - 1):
                yield origin_of(start), origin_of(end)


def _unescape(
    text: str, pattern: re.Pattern[str], read: Callable[[str], str]
) -> tuple[str, Callable[[int], int]]:
    """The unescaped text, and a map from positions in it to positions in the original."""
    ends, lags = [0], [0]

    def replace(match: re.Match[str]) -> str:
        plain = read(match[0])
        lags.append(lags[-1] + len(match[0]) - len(plain))
        ends.append(match.end() - lags[-1])
        return plain

    return pattern.sub(replace, text), lambda place: place + lags[bisect_right(ends, place) - 1]
