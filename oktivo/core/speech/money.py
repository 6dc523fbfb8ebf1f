"""Amounts of money. Nothing is ever rounded."""

import re
from decimal import Decimal

from oktivo.core.speech.region import Region, Unclear, with_plain_spaces

_ASK = "Check the amount with the caller, and send it as a plain number, such as 12.5"
_AMOUNT = re.compile(
    r"(?P<sign>-?)(?P<before>[^\d\s.,-]*) ?(?P<number>[0-9.][0-9., ']*?) ?(?P<after>[^\d\s.,-]*)"
)
_PLAIN = re.compile(r"(0|[1-9][0-9]*)?(?:[.,]([0-9]+))?")
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([., '])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_NAMES = {"dollar": "$", "dollars": "$", "euro": "€", "euros": "€", "pound": "£", "pounds": "£"}
# A float holds 15 digits exactly.
_LARGEST = 10**12


def read_money(text: str, region: Region) -> int | float:
    amount = _parse(text, region)
    return int(amount) if amount == int(amount) else float(amount)


def in_smallest_unit(text: str, region: Region) -> int:
    return int(_parse(text, region).scaleb(_decimals(region)))


def say_money(text: str, region: Region) -> str:
    from babel.numbers import format_currency, format_decimal

    amount = _parse(text, region)
    if region.currency:
        return with_plain_spaces(format_currency(amount, region.currency, locale=region.locale))
    pattern = "#,##0" if amount == int(amount) else "#,##0.00"
    return with_plain_spaces(format_decimal(amount, pattern, locale=region.locale))


def as_amount(number: float) -> str:
    """A JSON number as text whose point can't be taken for a thousands mark."""
    text = format(Decimal(str(number)), "f")
    return text + "000" if "." in text else text


def _parse(text: str, region: Region) -> Decimal:
    found = _AMOUNT.fullmatch(text)
    if not found:
        raise Unclear(f"isn't an amount of money. {_ASK}")
    for mark in filter(None, (found["before"], found["after"])):
        if not _is_our_currency(mark, region):
            raise Unclear(f"must be an amount in {region.currency or 'figures'}. {_ASK}")
    amount = Decimal(found["sign"] + _read_figures(found["number"], region))
    if abs(amount) >= _LARGEST:
        raise Unclear(f"is too large. {_ASK}")
    if amount != round(amount, decimals := _decimals(region)):
        raise Unclear(f"can have {decimals} decimals at most. {_ASK}")
    return amount


def _read_figures(number: str, region: Region) -> str:
    if either := _EITHER_WAY.fullmatch(number):
        # 1,250 is 1250 in English and 1.25 in German. A model may write 1.250 for either.
        marks = region.locale.number_symbols["latn"]
        if either[1] == "," and marks["decimal"] == "." and _decimals(region) < 3:
            return number.replace(",", "")
        if either[1] == "." == marks["decimal"] and _decimals(region) >= 3:
            return number
    elif (plain := _PLAIN.fullmatch(number)) and number:
        return f"{plain[1] or 0}.{plain[2] or 0}"
    elif grouped := _GROUPED.fullmatch(number):
        return f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    raise Unclear(f"can be read in more than one way. {_ASK}")


def _is_our_currency(mark: str, region: Region) -> bool:
    from babel.numbers import get_currency_symbol

    mark = _NAMES.get(mark.lower(), mark.upper())
    if not region.currency:
        return mark in _NAMES.values()
    symbols = [get_currency_symbol(region.currency, each).upper() for each in (region.locale, "en")]
    # Canadians write $ for CA$.
    return mark in (region.currency, *symbols) or (mark == "$" and symbols[1].endswith("$"))


def _decimals(region: Region) -> int:
    from babel.numbers import get_currency_precision

    return get_currency_precision(region.currency) if region.currency else 2
