"""Finds any of thousands of texts, from the start of a word, in one pass."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from oktivo.core.escapes import Span
from oktivo.core.long_text import find_all

_WORD = re.compile(r"[^\W_]+")
# A longer text is known by this much of its start, so that no comparison costs more.
_LONGEST_HEAD = 256


class Phrases:
    def __init__(self, texts: Iterable[str]) -> None:
        self._first_words: set[str] = set()
        self._lengths: dict[str, int] = {}
        for text in texts:
            if word := _WORD.search(text):
                self._first_words.add(word[0])
                head, length = text[word.start() :][:_LONGEST_HEAD], len(text) - word.start()
                self._lengths[head] = max(length, self._lengths.get(head, 0))
        self._heads = sorted(self._lengths)
        # For each head, the longest of the others that it starts with.
        self._shorter: dict[str, str] = {}
        last = ""
        for head in self._heads:
            self._shorter[head], last = self._longest_start(head, last), head

    def find(self, text: str) -> Iterator[Span]:
        """The longest that starts at each word."""
        for word in find_all(_WORD, text):
            if word[0] in self._first_words:
                start = word.start()
                ahead = text[start : start + _LONGEST_HEAD]
                place = bisect_right(self._heads, ahead)
                if place and (head := self._longest_start(ahead, self._heads[place - 1])):
                    yield start, start + self._lengths[head]

    def _longest_start(self, text: str, before: str) -> str:
        """Any head that starts the text also starts the head that sorts just before it."""
        while not text.startswith(before):
            before = self._shorter[before]
        return before
