"""Where a call can be transferred to: a phone number, an extension or a SIP address."""

import re
import unicodedata

import phonenumbers

_SIP = re.compile(r"(?i)sips?:(?:[^\s@]+@)?[\w\[][^\s@]*")
_DIGITS = re.compile(r"[0-9]{1,17}")
# As in 0044 (0)20 7946 0958, where the zero is dialled only from within the country.
_TRUNK_ZERO = re.compile(r"(?<=[0-9])\(0\)")
# Spaces, dashes, and the invisible marks that come with a number copied from a contact.
_SEPARATORS = ("Zs", "Pd", "Cf")


def tidy_number(written: str) -> str:
    """The number as it is dialled. It never raises, since stored agents are read through it too."""
    if written.lower().startswith(("sip:", "sips:")):
        return written
    text = unicodedata.normalize("NFKC", written).removeprefix("tel:")
    text = "".join(each for each in text if unicodedata.category(each) not in _SEPARATORS)
    if international := _read_international(re.sub(r"[()./]", "", text)):
        return international
    compact = re.sub(r"[()./]", "", _TRUNK_ZERO.sub("", text))
    return compact if _DIGITS.fullmatch(compact.removeprefix("+")) else written


def explain_bad_number(number: str) -> str:
    """Why a tidied number can't be dialled. Empty when it can."""
    if _SIP.fullmatch(number) or _DIGITS.fullmatch(number) or _read_international(number):
        return ""
    if re.fullmatch(r"\+[0-9]+", number):
        return f"{number} is no phone number. Check its country code and its length"
    return "Enter a phone number, such as +14155550123, or a sip: address"


def _read_international(compact: str) -> str:
    """The number in E.164, or empty. Only its length is checked, so new ranges aren't refused."""
    if not re.fullmatch(r"\+[0-9]+", compact):
        return ""
    try:
        number = phonenumbers.parse(compact)
    except phonenumbers.NumberParseException:
        return ""
    verdict = phonenumbers.is_possible_number_with_reason(number)
    if verdict != phonenumbers.ValidationResult.IS_POSSIBLE:
        return ""
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
