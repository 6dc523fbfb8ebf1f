"""Searches long text a window at a time, since `re` holds the interpreter's lock until it ends."""

import re
from collections.abc import Iterator

# The slowest of our patterns takes about 5 ms for this many characters.
WINDOW = 64_000
# A pattern must be able to tell, within this many characters, that a match has begun.
_REACH = 4000


def search(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int = 0
) -> re.Match[str] | None:
    end = end or len(text)
    while end - start > WINDOW + _REACH:
        match = pattern.search(text, start, start + WINDOW + _REACH)
        start += WINDOW
        if match and match.start() < start:
            is_whole = match.end() < start
            return match if is_whole else pattern.search(text, match.start(), end)
    return pattern.search(text, start, end)


def find_all(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int = 0
) -> Iterator[re.Match[str]]:
    """Like `finditer`, for a pattern that matches no empty text."""
    end = end or len(text)
    while end - start > WINDOW:
        if not (match := search(pattern, text, start, end)):
            return
        yield match
        start = match.end()
    yield from pattern.finditer(text, start, end)
