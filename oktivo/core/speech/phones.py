"""Phone numbers. Only a valid number is given, in E.164."""

import re

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat

from oktivo.core.speech import words
from oktivo.core.speech.region import Region, Unclear

_ASK = "Ask the caller to say the whole number again, digit by digit, with its area code"
_WRITTEN = re.compile(r"\(?\+?[0-9 ()./-]+")
_SIGNS = {"oh": "0", "o": "0", "plus": "+", "más": "+", "mas": "+", "dash": "", "hyphen": ""}


def read_phone(text: str, region: Region) -> str:
    return phonenumbers.format_number(_parse(text, region), PhoneNumberFormat.E164)


def national_digits(text: str, region: Region) -> str:
    """As it is dialled within its country, so with the leading 0 where there is one."""
    written = phonenumbers.format_number(_parse(text, region), PhoneNumberFormat.NATIONAL)
    return re.sub("[^0-9]", "", written)


def say_phone(text: str, region: Region) -> str:
    number = _parse(text, region)
    is_local = number.country_code == phonenumbers.country_code_for_region(_home(region) or "ZZ")
    style = PhoneNumberFormat.NATIONAL if is_local else PhoneNumberFormat.INTERNATIONAL
    groups = re.findall(r"\+?[0-9]+", phonenumbers.format_number(number, style))
    return ", ".join(" ".join(group).replace("+ ", "+") for group in groups)


def _parse(text: str, region: Region) -> PhoneNumber:
    digits = _read_digits(text.lower().removeprefix("tel:"), region)
    if number := _read_e164(digits):
        return number
    country = None if digits.startswith("+") else _home(region)
    if not digits.startswith("+") and not country:
        raise Unclear("has no country. Ask which country it is in, and start with + and its code")
    try:
        number = phonenumbers.parse(digits, country)
    except phonenumbers.NumberParseException:
        number = None
    if number is None or not phonenumbers.is_valid_number(number):
        raise Unclear(f"isn't a valid phone number. {_ASK}")
    return number


def _read_e164(digits: str) -> PhoneNumber | None:
    """A number that is valid as it stands, in its code's main country. Parsing costs far more."""
    if re.fullmatch(r"\+[1-9][0-9]{6,14}", digits):
        for end in (2, 3, 4):
            if countries := phonenumbers.COUNTRY_CODE_TO_REGION_CODE.get(
                code := int(digits[1:end])
            ):
                number = PhoneNumber(code, int(digits[end:]))
                is_valid = phonenumbers.is_valid_number_for_region(number, countries[0])
                return number if is_valid and digits[end] != "0" else None
    return None


def _read_digits(text: str, region: Region) -> str:
    """phonenumbers would read stray words as keypad digits, so it is given none."""
    if _WRITTEN.fullmatch(text):
        return re.sub("[^0-9+]", "", text)
    languages = words.languages_of(region)
    said = words.split_words(text.replace("+", " + "), languages)
    pieces = [_SIGNS.get(word, words.read_number(word, languages) or word) for word in said]
    digits = "".join(words.expand_repeats(pieces) or ())
    if not re.fullmatch(r"\+?[0-9]+", digits) or words.may_run_together(said, languages):
        raise Unclear(f"can't be read as a phone number. {_ASK}, and send only the digits")
    return digits


def _home(region: Region) -> str | None:
    if region.country or not region.caller_number.startswith("+"):
        return region.country or None
    try:
        return phonenumbers.region_code_for_number(phonenumbers.parse(region.caller_number))
    except phonenumbers.NumberParseException:
        return None
