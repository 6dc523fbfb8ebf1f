"""Tells payment card numbers from other long numbers."""

import re
from collections.abc import Iterator

SHORTEST_CARD = 14
_LONGEST_CARD = 19
# Digits may be grouped in any way, since a transcript may space each. Decimals don't match.
_GAP = "[ +\u00a0\u202f\u2013-]| [\u2013-] |(?<=[0-9]{4}), "
GAP_BYTES = " +\u00a0\u202f\u2013-,".encode()
_DIGITS = re.compile(rf"(?<![0-9])(?<![0-9]\.)[0-9](?:(?:{_GAP})?[0-9]){{{SHORTEST_CARD - 1},}}")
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


def find_cards(text: str) -> Iterator[str]:
    """Finds each card number as it is written, even when its expiry date or code follows it."""
    for run in _DIGITS.finditer(text):
        group = _GROUP if len(run[0]) <= _LONGEST_RUN else _UNBROKEN
        groups = list(group.finditer(text, *run.span()))
        for index, first in enumerate(groups):
            if first[0][0] not in "23456":
                continue
            number = ""
            for last in groups[index : index + _LONGEST_CARD]:
                number += last[0]
                if len(number) > _LONGEST_CARD:
                    break
                if len(number) >= SHORTEST_CARD and _is_card(number):
                    yield text[first.start() : last.end()]


def _is_card(number: str) -> bool:
    if not _ISSUED.fullmatch(number):
        return False
    luhn = number[::-2] + number[-2::-2].translate(_DOUBLED)
    return sum(map(int, luhn)) % 10 == 0
