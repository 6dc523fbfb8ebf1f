"""Callers as logs know them: by keyed digests, so that one whose number is hidden is found too."""

import re
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Q
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

from oktivo.connections.encryption import digest
from oktivo.core.caller import CALLER_NUMBER, Caller, find_caller
from oktivo.core.jsonvalue import JsonObject, as_text
from oktivo.core.speech import Region

# A number is indexed by its last digits, which every spelling of it shares.
_ENDING_DIGITS = 7
_ENDING_KEY_LENGTH = 16
# Up to this long, digits may be a number without its area code.
LONGEST_LOCAL_NUMBER = 8
_WRITTEN = re.compile(r"(?:tel:)?[\s(]*(\+?)([0-9\s()./\u2010-\u2015-]+)")


class CallerKeys(NamedTuple):
    user: str | None = None
    number: str | None = None

    @property
    def ending(self) -> str | None:
        return self.number and self.number[:_ENDING_KEY_LENGTH]

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(filter(None, self))


def name_caller(user: JsonObject, variables: JsonObject, country: str) -> Caller:
    """The caller of rules and limits, but with a number that isn't valid too, as it was sent."""
    given = variables.get(CALLER_NUMBER)
    number = read_number(as_text(given)[:200], country) if isinstance(given, str | int) else None
    user_id = user.get("id") or ""
    return Caller(user_id if user_id.strip() else None, number)


@lru_cache(maxsize=1024)
def read_number(text: str, country: str = "") -> str | None:
    """Cached, since parsing costs more than the rest of a log row. "anonymous" is no number."""
    if valid := find_caller({}, {CALLER_NUMBER: text}, Region(country=country)).number:
        return valid
    written = _strip_punctuation(text) or text.replace("\0", "").strip()
    return written if re.search("[0-9@]", written) else None


def digest_caller(organization_id: str, caller: Caller) -> CallerKeys:
    return CallerKeys(
        caller.user_id and digest("user", organization_id, caller.user_id),
        caller.number and digest_number(organization_id, caller.number),
    )


def digest_number(organization_id: str, number: str) -> str:
    """It starts with the digest of the number's ending."""
    ending = digest("ending", organization_id, number[-_ENDING_DIGITS:])[:_ENDING_KEY_LENGTH]
    return ending + digest("number", organization_id, number)[_ENDING_KEY_LENGTH:]


def is_like_a_number(text: str) -> bool:
    return len(_strip_punctuation(text).lstrip("+")) >= _ENDING_DIGITS


def list_readings(text: str) -> set[str]:
    """The numbers that this may be. One without a country code may be in any country."""
    if (number := read_number(text)) is None:
        return set()
    if not number.isdigit():
        # A platform may have sent it without its plus, or without its country code.
        codes = [f"+{code}" for code in COUNTRY_CODE_TO_REGION_CODE]
        rests = [number.removeprefix(code) for code in codes if number.startswith(code)]
        return {number, number.removeprefix("+"), *rests, *(f"0{rest}" for rest in rests)}
    national = {number, number.lstrip("0")}
    abroad = {f"+{digits}" for digits in (*national, number.removeprefix("011"))}
    at_home = {f"+{code}{digits}" for code in COUNTRY_CODE_TO_REGION_CODE for digits in national}
    return {number, *abroad, *at_home}


def match_user(organization_id: str, text: str) -> Q:
    return Q(user_key=digest_caller(organization_id, Caller(text)).user)


def match_number(organization_id: str, text: str) -> Q | None:
    """Calls from a number, however it is written, and with or without its area code."""
    if (number := read_number(text)) is None:
        return None
    ending = Q(ending_key=CallerKeys(number=digest_number(organization_id, number)).ending)
    if number.isdigit() and len(number) <= LONGEST_LOCAL_NUMBER:
        return ending & (Q(caller_number=None) | Q(caller_number__endswith=number.lstrip("0")))
    keys = [digest_number(organization_id, reading) for reading in list_readings(text)]
    return ending & Q(number_key__in=keys)


def _strip_punctuation(text: str) -> str:
    written = _WRITTEN.fullmatch(text.strip())
    return written[1] + re.sub("[^0-9]", "", written[2]) if written else ""
