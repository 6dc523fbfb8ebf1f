"""Keeps secrets out of whatever is logged or shown, in every spelling that they travel in."""

import base64
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from io import StringIO
from itertools import chain, islice

from stringzilla import contains

from oktivo.core.escapes import Span, escapes_alphanumerics, find_escaped
from oktivo.core.jsonvalue import Json, as_text, map_suspects
from oktivo.core.phrases import Phrases
from oktivo.core.raw_json import RawJson, draft_json, parsed

MASK = "[redacted]"
# Masking a shorter secret by its value would mangle results that merely happen to hold it.
SHORTEST_SECRET = 8
# A short secret is still masked if it is neither a word nor a number, like "hunter2".
_DISTINCTIVE = re.compile(r"(?=.*[^\W\d_])(?=.*[\d!#$%&*+=?@^~]).{5,}")
# Each of these secrets costs a pass over the text. The rest share one pass, as whole words.
_SOUGHT_ONE_BY_ONE = 32
# Characters that few servers escape.
_PLAIN = re.compile(r"[A-Za-z0-9]+")
_CLUES = 4


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), *, shortest: int = SHORTEST_SECRET) -> None:
        # Each spelling maps to its clues: the parts that stay the same under the usual escaping.
        self._spellings: dict[str, list[str]] = {}
        # Further secrets.
        self._phrases: tuple[Phrases, ...] = ()
        if secrets:
            self._learn(
                secret
                for secret in dict.fromkeys(secrets)
                if len(secret) >= shortest or _DISTINCTIVE.match(secret)
            )

    def _learn(self, secrets: Iterator[str]) -> None:
        for secret in islice(secrets, _SOUGHT_ONE_BY_ONE):
            self._spellings |= {each: _clues(each) for each in _spellings(secret)}
        if rest := list(secrets):
            self._phrases = (Phrases(rest),)

    def __or__(self, other: "Redactor") -> "Redactor":
        both = Redactor()
        both._spellings = self._spellings | other._spellings
        both._phrases = self._phrases + other._phrases
        return both

    def text(self, text: str) -> str:
        return self._mask(self._spellings, text) if self._spellings else text

    def json(self, value: Json, written: bytes = b"") -> Json:
        """The value, scrubbed, or itself if it is clean. `written` is its JSON, if known."""
        if not self._spellings:
            return value
        suspects = self._suspects_in_json(written or draft_json(value), self._spellings)
        if not suspects and not self._phrases:
            return value
        masking = _Mask(partial(self._mask, suspects))
        if self._phrases:
            scrubbed = masking.apply(parsed(value))
        else:
            scrubbed = map_suspects(
                value, partial(self._suspects_in_json, spellings=suspects), masking.apply
            )
        # Raw text may hold a field that parsing drops, for a later one of the same name.
        return scrubbed if masking.has_masked or isinstance(value, RawJson) else value

    def may_be_in(self, written: bytes) -> bool:
        """Whether this JSON needs a closer look for secrets."""
        if not self._spellings:
            return False
        return bool(self._phrases or self._suspects_in_json(written, self._spellings))

    def _suspects_in_json(self, written: bytes, spellings: Collection[str]) -> list[str]:
        # Python's own search takes twenty times as long in a large reply.
        return self._suspects(written.decode(), spellings, partial(contains, written))

    def _suspects(
        self, text: str, spellings: Collection[str], holds: Callable[[str], bool] | None = None
    ) -> list[str]:
        if spellings and escapes_alphanumerics(text):
            return list(spellings)
        holds = holds or text.__contains__
        return [each for each in spellings if all(map(holds, self._spellings[each]))]

    def _mask(self, spellings: Collection[str], text: str) -> str:
        found = [phrases.find(text) for phrases in self._phrases]
        if spellings and (suspects := self._suspects(text, spellings)):
            found.append(find_escaped(text, partial(_find, suspects)))
        if not found or not (first := next(spans := chain(*found), None)):
            return text
        return _cover(text, chain([first], spans))


def _cover(text: str, spans: Iterable[Span]) -> str:
    # Not a sorted list: a text may have a million spans.
    is_start, ends = bytearray(len(text)), array("I", [0]) * len(text)
    for start, end in spans:
        is_start[start], ends[start] = 1, max(ends[start], end)
    masked, start, done = StringIO(), -1, 0
    while (start := is_start.find(1, start + 1)) >= 0:
        # Secrets that overlap get one mask, so that no part of either shows.
        if start >= done:
            masked.write(text[done:start] + MASK)
        done = max(done, ends[start])
    return masked.getvalue() + text[done:]


def _find(spellings: Iterable[str], text: str) -> Iterator[Span]:
    for spelling in spellings:
        # The code 123 is no part of the order number 41234.
        is_code = len(spelling) < SHORTEST_SECRET and spelling.isdigit()
        end = 0
        while (start := text.find(spelling, end)) >= 0:
            end = start + len(spelling)
            if not (
                is_code and (text[start - 1 : start].isdigit() or text[end : end + 1].isdigit())
            ):
                yield start, end


class _Mask:
    """Masks each key, text and number in a value."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self.has_masked = False
        self._mask = mask
        # A reply repeats its keys, and many of its values.
        self._known: dict[str, str] = {}

    def apply(self, part: Json) -> Json:
        if isinstance(part, str):
            return self._text(part)
        if isinstance(part, dict):
            return {self._text(key): self.apply(item) for key, item in part.items()}
        if isinstance(part, list):
            return [self.apply(item) for item in part]
        if part is None or isinstance(part, bool):
            return part
        text = str(part) if isinstance(part, int) and part.bit_length() < 64 else as_text(part)
        return part if (masked := self._text(text)) == text else masked

    def _text(self, text: str) -> str:
        if (masked := self._known.get(text)) is None:
            masked = self._known[text] = self._mask(text)
            self.has_masked |= masked != text
        return masked


def _spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    # The second spelling is how a server that reads headers as Latin-1 echoes the secret.
    plain = {secret, secret.encode().decode("latin-1")}
    in_forms = {each.replace(" ", "+") for each in plain}
    return {*plain, *in_forms, encoded, encoded.replace("+", "-").replace("/", "_")}


def _clues(spelling: str) -> list[str]:
    return sorted(_PLAIN.findall(spelling[:256]), key=len, reverse=True)[:_CLUES]
