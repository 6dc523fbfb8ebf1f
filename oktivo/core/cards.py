"""Tells payment card numbers from other long numbers."""

import re
from collections.abc import Iterator

from stringzilla import contains, translate

from oktivo.core.long_text import find_all

SHORTEST_CARD = 14
_LONGEST_CARD = 19
# Digits may be grouped in any way, since a transcript may space each. Decimals don't match.
_GAP = "[ +\u00a0\u202f\u2013-]| [\u2013-] |(?<=[0-9]{4}), "
# Latin-1 keeps each character's place, and has "?" for the gaps that it lacks.
_GAPS_IN_LATIN_1 = b" +\xa0?-"
_GAPS_IN_UTF_8 = " +\u00a0\u202f\u2013-,".encode()
_RUNS = bytes(ord("0" if byte in b"0123456789" + _GAPS_IN_LATIN_1 else "x") for byte in range(256))
_MAY_BE_IN_CARD = bytes(
    ord("0" if byte in b"0123456789." + _GAPS_IN_UTF_8 else "x") for byte in range(256)
)
_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"0" * 10)
_SHORTEST_RUN = b"0" * SHORTEST_CARD
# A very long run is matched in parts, each of which ends with a whole group.
_DIGITS = re.compile(
    rf"(?<![0-9])(?<![0-9]\.)[0-9](?:(?:{_GAP})?[0-9]){{{SHORTEST_CARD - 1},4000}}+[0-9]*+"
)
# Dots count only between a card's printed groups, which no decimal or list of them looks like.
_DOTTED = re.compile(
    r"(?<![0-9])([2-6][0-9]{3}\.(?:[0-9]{4}\.[0-9]{4}\.[0-9]{4}|[0-9]{6}\.[0-9]{4,5}))"
    r"(?:\.[0-9]{3})?(?![0-9])"
)
_DOTTED_SHAPES = (b"0000.0000.0000.0000", b"0000.000000.0000")
_GROUP = re.compile(r"[0-9]+")
# Anything longer is a table, whose neighbouring numbers would often pass for a card.
_LONGEST_RUN = 200
_UNBROKEN = re.compile(rf"[0-9]{{{SHORTEST_CARD},}}")
_ISSUED = re.compile(
    r"4\d{15}(\d{3})?"  # Visa
    r"|(5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(0[0-5]|[689]\d)\d{11,16}"  # Diners Club
    r"|35(2[89]|[3-8]\d)\d{12,15}"  # JCB
    r"|220[0-4]\d{12,15}"  # Mir
    r"|(50|5[6-8]|6\d)\d{14,17}"  # Discover, Maestro, RuPay and UnionPay
)
_DOUBLED = str.maketrans("0123456789", "0246813579")


def may_hold_card(written: bytes) -> bool:
    # This first look takes a tenth of the time of the next.
    if not contains(translate(written, _MAY_BE_IN_CARD), _SHORTEST_RUN):
        return False
    joined = written.translate(_DIGITS_ALIKE, _GAPS_IN_UTF_8)
    # Joining makes a list of decimals look dotted, so the text itself has the last word.
    return _SHORTEST_RUN in joined or (
        _has_dotted_shape(joined) and _has_dotted_shape(written.translate(_DIGITS_ALIKE))
    )


def _has_dotted_shape(digits_alike: bytes) -> bool:
    return any(contains(digits_alike, shape) for shape in _DOTTED_SHAPES)


def find_cards(text: str) -> Iterator[str]:
    """Finds each card number as it is written, even when its expiry date or code follows it."""
    for run in _find_runs(text):
        group = _GROUP if len(run[0]) <= _LONGEST_RUN else _UNBROKEN
        # Where each group starts and ends in the text, by the count of digits before that place.
        starts, ends, parts, count = {}, {}, [], 0
        for part in group.finditer(text, *run.span()):
            starts[count] = part.start()
            count += len(part[0])
            ends[count] = part.end()
            parts.append(part[0])
        digits = "".join(parts)
        for first, start in starts.items():
            if digits[first] in "23456":
                for last in range(first + SHORTEST_CARD, first + _LONGEST_CARD + 1):
                    if last in ends and _is_card(digits[first:last]):
                        yield text[start : ends[last]]
    if _has_dotted_shape(text.encode(errors="replace").translate(_DIGITS_ALIKE)):
        for dotted in find_all(_DOTTED, text):
            # Three more digits are the end of a long number, or the card's code.
            yield from (each for each in {dotted[0], dotted[1]} if _is_card(each.replace(".", "")))


def _find_runs(text: str) -> Iterator[re.Match[str]]:
    """The pattern is slow, so it sees only long stretches of digits and gaps."""
    narrow = text.encode("latin-1", errors="replace").replace(b", ", b"  ")
    runs, end = narrow.translate(_RUNS) + b"x", 0
    while (start := runs.find(_SHORTEST_RUN, end)) >= 0:
        end = runs.index(b"x", start)
        yield from find_all(_DIGITS, text, start, end)


def _is_card(number: str) -> bool:
    if not _ISSUED.fullmatch(number):
        return False
    luhn = number[::-2] + number[-2::-2].translate(_DOUBLED)
    return (sum(luhn.encode()) - ord("0") * len(luhn)) % 10 == 0
