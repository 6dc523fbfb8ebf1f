"""Callers' data that a log must not keep, found by its field's name or as a card number."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import groupby
from os.path import commonprefix
from string import ascii_lowercase, digits
from typing import Literal
from urllib.parse import unquote_plus

from stringzilla import contains

from oktivo.core.cards import find_cards, may_hold_card
from oktivo.core.jsonvalue import Json, as_text, json_text, map_suspects
from oktivo.core.long_json import parse_long
from oktivo.core.long_text import search
from oktivo.core.raw_json import RawJson, draft_json
from oktivo.core.redaction import MASK, Redactor

Cover = Literal["", "named", "common"]

# Shorter than for secrets: a false match in a log costs little, and a card's code is 3 digits.
_SHORTEST_SOUGHT = 3
_LONG_TEXT = 500
_COMMON_ENDINGS = (
    *(b"password", b"passwd", b"passphrase", b"passcode", b"secret", b"secretkey", b"privatekey"),
    *(b"apikey", b"accesstoken", b"refreshtoken", b"idtoken", b"authtoken", b"apitoken"),
    *(b"sessiontoken", b"bearertoken", b"cardnumber", b"cardnum", b"cardno", b"ccnumber"),
    *(b"cvv", b"cvv2", b"cvc", b"cvc2", b"securitycode", b"cvvcode", b"cvccode", b"cardcode"),
    *(b"cardpin", b"passwordconfirmation", b"passwordconfirm", b"jwt"),
)
# Only as a whole name: `next_page_token` and `prior_authorization` are no secrets.
_COMMON_NAMES = (b"token", b"authorization", b"pwd", b"pin")

_KEPT = (ascii_lowercase + digits).encode() + bytes(range(128, 256))
_FOLDED = bytes(byte if byte in _KEPT else ord(":") for byte in range(256))
_UNSEEN = b"_-. +@"
_ASCII = bytes(range(128))
_FOLDED_ASCII = bytes(range(256)).lower().translate(_FOLDED)

# A name in text that isn't JSON: in XML, a form, a URL, a sentence or a printed dictionary.
_LABEL = re.compile(
    r"<(?:\w{1,32}:)?(?P<tag>[\w.-]{1,64}+)(?: [^<>]{0,200}+)?>"
    r"|(?<![\w-])(?P<name>[\w-]{1,64}+)(?:\\*+[\"'\]]|%5[Dd])? *+(?P<sign>=>?|:) *+"
)
_QUOTED = re.compile(r"\\*+(?:\"((?:[^\"\\]++|\\[^\"])*+)|'([^']*+))")
_VALUE_AFTER = {
    "<": re.compile(r"\s*+(?:<!\[CDATA\[)?([^<\]]*+)"),
    "=": re.compile(r"([^&;,\s\"'<>\\]*+)"),
    ":": re.compile(r"([^;,\r\n\"'<>{}\[\]\\]*+)"),
}


def _fold(text: str) -> bytes:
    """Normalises a name, so that `card_number`, `cardNumber` and XML's `@Card-Number` match."""
    return text.casefold().encode(errors="replace").translate(_FOLDED, _UNSEEN)


def _folds_to_ascii(written: bytes) -> bool:
    """Whether it has a letter like ß, which case folding turns into ASCII."""
    return bool(written.translate(None, _ASCII).decode().casefold().encode("ascii", "ignore"))


class Sensitive:
    """What to mask: these names, and with `common` also cards, passwords, tokens and the like."""

    def __init__(self, names: Iterable[str] = (), *, common: bool = False) -> None:
        self._names = frozenset(filter(None, map(_fold, names)))
        self._common = common
        common_names = (*_COMMON_ENDINGS, *_COMMON_NAMES) if common else ()
        # A name must be followed by punctuation, so that `pin` isn't found in `shipping`.
        clues = {name + b":" for name in (*self._names, *common_names)}
        # Where `accesstoken` is found, so is `token`.
        self._clues = [clue for clue in clues if not clue.endswith(tuple(clues - {clue}))]
        # One search for "pass" rules out six clues.
        alike = (list(group) for _, group in groupby(sorted(self._clues), lambda clue: clue[:2]))
        self._clues_by_stem = {commonprefix(group): group for group in alike}  # noqa: RUF071
        self._has_ascii_clues = all(clue.isascii() for clue in self._clues)

    def __bool__(self) -> bool:
        return bool(self._clues)

    @cached_property
    def _any_clue(self) -> re.Pattern[bytes]:
        return re.compile(b"|".join(map(re.escape, self._clues)) or b"(?!)")

    def covers(self, name: str) -> bool:
        return bool(self._why_covered(name))

    def mask(self, value: Json) -> Json:
        """Masks by position: the values of these keys, at any depth, and in JSON text too."""
        return map_suspects(value, self._may_hide, self._mask)

    def _mask(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {
                key: MASK if self._hides(key, item) else self._mask(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._mask(item) for item in value]
        if isinstance(value, str) and (inner := _json_in(value)) is not None:
            masked = self._mask(inner)
            return value if masked == inner else json_text(masked)
        return value

    def redactor(self, holders: Json) -> Redactor:
        return redactor_of(self.values_in(holders))

    def values_in(self, holders: Json, written: bytes = b"") -> list[str]:
        """The text of each sensitive value. With none, `mask` has nothing to do either.

        `written` is the JSON of `holders`, if it is known.
        """
        found: list[str] = []
        if not self:
            return found

        def collect(part: Json) -> Json:
            self._collect(part, found, inside=False)
            return part

        # A look at the text is far cheaper than a walk, and rules out nearly every call.
        written = written or draft_json(holders)
        if self._has_clue(written):
            seen = map_suspects(holders, self._has_clue, collect)
            if isinstance(holders, RawJson) and draft_json(seen) != written:
                # Parsing may have dropped a field of the text, which `mask` will drop too.
                found.append("")
        if self._common and may_hold_card(written):
            found += find_cards(written.decode())
        return found

    def may_be_in(self, written: bytes) -> bool:
        """Whether `values_in` might find anything in this JSON."""
        if not self._clues:
            return False
        has_card = self._common and may_hold_card(written) and any(find_cards(written.decode()))
        return has_card or self._has_clue(written)

    def _has_clue(self, written: bytes) -> bool:
        # JSON inside a text may spell a name with escapes.
        if contains(written, b"\\u"):
            return True
        if written.isascii() or (self._has_ascii_clues and not _folds_to_ascii(written)):
            folded = written.translate(_FOLDED_ASCII, _UNSEEN)
        else:
            folded = _fold(written.decode())
        # Python's own search takes thirty times as long for words this short.
        holds = partial(contains, folded)
        stems = filter(holds, self._clues_by_stem)
        return any(holds(clue) for stem in stems for clue in self._clues_by_stem[stem])

    def _text_has_clue(self, text: str) -> bool:
        # One pattern is quicker for a short text, and far slower for a long one.
        if len(text) < _LONG_TEXT:
            return "\\u" in text or bool(self._any_clue.search(_fold(text)))
        return self._has_clue(text.encode(errors="replace"))

    def _may_hide(self, written: bytes) -> bool:
        # An escape can hide a name from `_has_clue`.
        return b"\\" in written or self._has_clue(written)

    def _why_covered(self, name: str) -> Cover:
        # Keys come from endpoints, so only short ones are remembered.
        judge = _judge_cached if len(name) <= 64 else _judge
        return judge(name, self._names, self._common)

    def _hides(self, key: str, value: Json) -> bool:
        cover = self._why_covered(key)
        # A boolean such as `has_password: true` reveals nothing.
        return bool(cover) and value is not None and (cover == "named" or type(value) is not bool)

    def _collect(self, value: Json, found: list[str], *, inside: bool) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                is_covered = inside or self.covers(key)
                if is_covered and isinstance(item, dict | list):
                    found.append("")  # It may have nothing but keys.
                self._collect(item, found, inside=is_covered)
        elif isinstance(value, list):
            for item in value:
                self._collect(item, found, inside=inside)
        elif inside:
            found.append("" if value is None or isinstance(value, bool) else as_text(value))
        elif isinstance(value, str) and self._text_has_clue(value):
            if (inner := _json_in(value)) is None:
                found += self._labelled_values(value)
            else:
                self._collect(inner, found, inside=False)

    def _labelled_values(self, text: str) -> Iterator[str]:
        place = 0
        while label := search(_LABEL, text, place):
            place, name, sign = label.end(), label["tag"] or label["name"], label["sign"] or "<"
            if not self.covers(name):
                # A tag's attributes are labels too.
                place = label.end("tag") if label["tag"] else place
            elif match := _QUOTED.match(text, place) or _VALUE_AFTER[sign[0]].match(text, place):
                place, value = match.end(), match[match.lastindex or 0].strip()
                # "Invalid token: it has expired" gives a reason, and no token.
                is_prose = match.re is _VALUE_AFTER[":"] and value.replace(" ", "").isalpha()
                if self._why_covered(name) == "named" or not is_prose:
                    yield from (value, unquote_plus(value)) if sign == "=" else (value,)


def redactor_of(values: Iterable[str]) -> Redactor:
    """Finds sensitive values where they recur under no key, as in a URL or a sentence."""
    return Redactor([each for each in values if each != MASK], shortest=_SHORTEST_SOUGHT)


def _judge(name: str, names: frozenset[bytes], common: bool) -> Cover:
    folded = _fold(name)
    if folded in names:
        return "named"
    is_common = common and (folded in _COMMON_NAMES or folded.endswith(_COMMON_ENDINGS))
    return "common" if is_common else ""


_judge_cached = lru_cache(maxsize=8192)(_judge)


def _json_in(text: str) -> Json:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return parse_long(text)
    except ValueError:
        return None
