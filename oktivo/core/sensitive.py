"""Callers' data that a log must not keep: known by the name that it stands under, or as a card."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from string import ascii_lowercase, digits
from urllib.parse import unquote_plus

from pydantic_core import from_json

from oktivo.core.cards import SHORTEST_CARD, find_cards
from oktivo.core.jsonvalue import Json, as_text, json_text
from oktivo.core.redaction import MASK, Redactor

# In a log, mangling a stray match costs little, and a card's code is only three digits.
_SHORTEST_SOUGHT = 3
_COMMON_ENDINGS = (
    *(b"password", b"passwd", b"passphrase", b"passcode", b"secret", b"secretkey", b"privatekey"),
    *(b"apikey", b"accesstoken", b"refreshtoken", b"idtoken", b"authtoken", b"apitoken"),
    *(b"sessiontoken", b"bearertoken", b"cardnumber", b"cardnum", b"cardno", b"ccnumber"),
    *(b"cvv", b"cvv2", b"cvc", b"cvc2", b"securitycode"),
)
# Only as a whole name: `next_page_token` and `prior_authorization` are no secrets.
_COMMON_NAMES = (b"token", b"authorization", b"pwd", b"pin")

_KEPT = (ascii_lowercase + digits).encode() + bytes(range(128, 256))
_FOLDED = bytes(byte if byte in _KEPT else ord(":") for byte in range(256))
_DIGITS_ALIKE = bytes.maketrans(digits.encode(), b"0" * 10)

# A name in text that isn't JSON: in XML, a form, a URL, a sentence or a printed dictionary.
_LABEL = re.compile(
    r"<(?:\w{1,32}:)?(?P<tag>[\w.-]{1,64}+)(?: [^<>]{0,200}+)?>"
    r"|(?<![\w-])(?P<name>[\w-]{1,64}+)(?:\\*+[\"'\]]|%5[Dd])? *+(?P<sign>=>?|:) *+"
)
_QUOTED = re.compile(r"\\*+(?:\"((?:[^\"\\]|\\[^\"])*+)|'([^']*+))")
_VALUE_AFTER = {
    "<": re.compile(r"\s*+(?:<!\[CDATA\[)?([^<\]]*+)"),
    "=": re.compile(r"([^&;,\s\"'<>\\]*+)"),
    ":": re.compile(r"([^;,\r\n\"'<>{}\[\]\\]*+)"),
}


def _fold(text: str) -> bytes:
    """So that `card_number`, `cardNumber` and `Card-Number` are one name."""
    return text.casefold().encode(errors="replace").translate(_FOLDED, b"_-. +")


class Sensitive:
    """What to mask: these names, and with `common` also cards, passwords, tokens and the like."""

    def __init__(self, names: Iterable[str] = (), *, common: bool = False) -> None:
        self._names = frozenset(filter(None, map(_fold, names)))
        self._common = common
        common_names = (*_COMMON_ENDINGS, *_COMMON_NAMES) if common else ()
        # A name ends where some sign stands, which keeps `pin` from being found in `shipping`.
        self._clues = [name + b":" for name in (*self._names, *common_names)]

    def __bool__(self) -> bool:
        return bool(self._clues)

    @cached_property
    def _any_clue(self) -> re.Pattern[bytes]:
        return re.compile(b"|".join(map(re.escape, self._clues)) or b"(?!)")

    def covers(self, name: str) -> bool:
        return self._is_named(name) or self._is_common(name)

    def may_be_in(self, value: Json) -> bool:
        """Far cheaper than a walk, and rules out nearly every call."""
        if not self:
            return False
        folded = _fold(as_text(value))
        if self._common and b"0" * SHORTEST_CARD in folded.translate(_DIGITS_ALIKE):
            return True
        return any(map(folded.__contains__, self._clues))

    def mask(self, value: Json) -> Json:
        """Masks by position: the values of these keys, at any depth, and in JSON text too."""
        if isinstance(value, dict):
            return {
                key: MASK if self._hides(key, item) else self.mask(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if isinstance(value, str) and (inner := _json_in(value)) is not None:
            masked = self.mask(inner)
            return value if masked == inner else json_text(masked)
        return value

    def redactor(self, holders: Json) -> Redactor:
        """Finds these values where they recur under no key, as in a URL or a sentence."""
        found: list[str] = []
        self._collect(holders, found, inside=False)
        if self._common:
            # Line breaks and the like are escaped here, so no number runs into the next.
            found += find_cards(json_text(holders))
        return Redactor([each for each in found if each != MASK], shortest=_SHORTEST_SOUGHT)

    def _is_named(self, name: str) -> bool:
        return _fold_name(name) in self._names

    def _is_common(self, name: str) -> bool:
        return self._common and _is_common(_fold_name(name))

    def _hides(self, key: str, value: Json) -> bool:
        if value is None:
            return False
        # `has_password: true` tells nothing.
        return self._is_named(key) or (self._is_common(key) and not isinstance(value, bool))

    def _collect(self, value: Json, found: list[str], *, inside: bool) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self._collect(item, found, inside=inside or self.covers(key))
        elif isinstance(value, list):
            for item in value:
                self._collect(item, found, inside=inside)
        elif inside:
            if value is not None and not isinstance(value, bool):
                found.append(as_text(value))
        elif isinstance(value, str) and self._any_clue.search(_fold(value)):
            if (inner := _json_in(value)) is None:
                found += self._labelled_values(value)
            else:
                self._collect(inner, found, inside=False)

    def _labelled_values(self, text: str) -> Iterator[str]:
        place = 0
        while label := _LABEL.search(text, place):
            place, name, sign = label.end(), label["tag"] or label["name"], label["sign"] or "<"
            if not self.covers(name):
                # A tag's attributes are labels too.
                place = label.end("tag") if label["tag"] else place
            elif match := _QUOTED.match(text, place) or _VALUE_AFTER[sign[0]].match(text, place):
                place, value = match.end(), match[match.lastindex or 0].strip()
                # "Invalid token: it has expired" gives a reason, and no token.
                is_prose = match.re is _VALUE_AFTER[":"] and value.replace(" ", "").isalpha()
                if self._is_named(name) or not is_prose:
                    yield from (value, unquote_plus(value)) if sign == "=" else (value,)


@lru_cache(maxsize=4096)
def _fold_short(name: str) -> bytes:
    return _fold(name)


def _fold_name(name: str) -> bytes:
    return _fold_short(name) if len(name) <= 64 else _fold(name)


def _is_common(folded: bytes) -> bool:
    return folded in _COMMON_NAMES or folded.endswith(_COMMON_ENDINGS)


def _json_in(text: str) -> Json:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return from_json(text)
    except ValueError:
        return None
