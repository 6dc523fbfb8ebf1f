"""Keeps secrets out of whatever is logged or shown, in every spelling that they travel in."""

import base64
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice

from oktivo.core.escapes import Span, find_escaped
from oktivo.core.jsonvalue import Json, as_text, json_text

MASK = "[redacted]"
# Masking a shorter secret by its value would mangle results that merely happen to hold it.
SHORTEST_SECRET = 8
# A short secret is still masked if it is neither a word nor a number, like "hunter2".
_DISTINCTIVE = re.compile(r"(?=.*[^\W\d_])(?=.*[\d!#$%&*+=?@^~]).{5,}")
# Each of these secrets costs a pass over the text. The rest share one pass, as whole words.
_SOUGHT_ONE_BY_ONE = 32
# Characters that no server escapes.
_PLAIN = re.compile(r"[A-Za-z0-9]+")
_WORD = re.compile(r"[^\W_]+")
_CLUES = 4


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), *, shortest: int = SHORTEST_SECRET) -> None:
        # Each spelling maps to its clues: the parts that stay the same under any escaping.
        self._spellings: dict[str, list[str]] = {}
        # Further secrets, by their first word and then their length.
        self._phrases: dict[str, dict[int, set[str]]] = {}
        if secrets:
            self._learn(
                secret
                for secret in dict.fromkeys(secrets)
                if len(secret) >= shortest or _DISTINCTIVE.match(secret)
            )

    def _learn(self, secrets: Iterator[str]) -> None:
        for secret in islice(secrets, _SOUGHT_ONE_BY_ONE):
            self._spellings |= {each: _clues(each) for each in _spellings(secret)}
        for secret in secrets:
            if word := _WORD.search(secret):
                phrase = secret[word.start() :]
                self._phrases.setdefault(word[0], {}).setdefault(len(phrase), set()).add(phrase)

    def __or__(self, other: "Redactor") -> "Redactor":
        both = Redactor()
        both._spellings = self._spellings | other._spellings
        for word, by_length in (*self._phrases.items(), *other._phrases.items()):
            for length, phrases in by_length.items():
                both._phrases.setdefault(word, {}).setdefault(length, set()).update(phrases)
        return both

    def text(self, text: str) -> str:
        return self._mask(self._suspects(text, self._spellings), text)

    def json(self, value: Json) -> Json:
        """The value, scrubbed. A clean one is returned as it is."""
        if not self._spellings:
            return value
        written = json_text(value)
        suspects = self._suspects(written, self._spellings)
        if not suspects and not self._phrases:
            return value
        scrubbed = _mask_each(value, partial(self._mask, suspects))
        return value if json_text(scrubbed) == written else scrubbed

    def _suspects(self, text: str, spellings: Iterable[str]) -> list[str]:
        holds = text.__contains__
        return [each for each in spellings if all(map(holds, self._spellings[each]))]

    def _mask(self, spellings: Collection[str], text: str) -> str:
        may_hold_phrase = self._phrases and not self._phrases.keys().isdisjoint(_WORD.findall(text))
        spans = list(self._find_phrases(text)) if may_hold_phrase else []
        if spellings and (suspects := self._suspects(text, spellings)):
            spans += find_escaped(text, partial(_find, suspects))
        if not spans:
            return text
        parts, done = [], 0
        for start, end in sorted(spans):
            # Secrets that overlap get one mask, so that no part of either shows.
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _find_phrases(self, text: str) -> Iterator[Span]:
        for word in _WORD.finditer(text):
            if by_length := self._phrases.get(word[0]):
                start = word.start()
                for length, phrases in by_length.items():
                    if text[start : start + length] in phrases:
                        yield start, start + length


def _find(spellings: Iterable[str], text: str) -> list[Span]:
    spans = []
    for spelling in spellings:
        # The code 123 is no part of the order number 41234.
        is_code = len(spelling) < SHORTEST_SECRET and spelling.isdigit()
        end = 0
        while (start := text.find(spelling, end)) >= 0:
            end = start + len(spelling)
            if not (
                is_code and (text[start - 1 : start].isdigit() or text[end : end + 1].isdigit())
            ):
                spans.append((start, end))
    return spans


def _mask_each(value: Json, mask: Callable[[str], str]) -> Json:
    # A reply repeats its keys, and many of its values.
    known: dict[str, str] = {}

    def mask_once(text: str) -> str:
        if text not in known:
            known[text] = mask(text)
        return known[text]

    def walk(part: Json) -> Json:
        if isinstance(part, str):
            return mask_once(part)
        if isinstance(part, dict):
            return {mask_once(key): walk(item) for key, item in part.items()}
        if isinstance(part, list):
            return [walk(item) for item in part]
        if part is None or isinstance(part, bool):
            return part
        text = as_text(part)
        return part if mask_once(text) == text else known[text]

    return walk(value)


def _spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    # The second spelling is how a server that reads headers as Latin-1 echoes the secret.
    plain = {secret, secret.encode().decode("latin-1")}
    in_forms = {each.replace(" ", "+") for each in plain}
    return {*plain, *in_forms, encoded, encoded.replace("+", "-").replace("/", "_")}


def _clues(spelling: str) -> list[str]:
    return sorted(_PLAIN.findall(spelling[:256]), key=len, reverse=True)[:_CLUES]
