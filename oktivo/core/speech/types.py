"""The table of `x-type`s: how each is read, said, and described to a model."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from pydantic.alias_generators import to_snake

from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.speech import codes, emails, money, phones, times
from oktivo.core.speech.region import Region, Unclear
from oktivo.core.speech.words import clean, read_number

_LONGEST = 500
_NO_AND_YES = {"en": ("no", "yes"), "es": ("no", "sí"), "fr": ("non", "oui"), "de": ("nein", "ja")}


@dataclass(frozen=True, slots=True)
class SpeechType:
    label: str
    read: Callable[[str, Region], Json]
    say: Callable[[str, Region], str]
    # Stands in for the keyword in an exported schema.
    hint: str
    example: Json
    json_types: tuple[str, ...] = ("string",)
    takes_when: bool = False


TYPES = {
    "phone": SpeechType(
        "Phone number",
        phones.read_phone,
        phones.say_phone,
        "A phone number, with its area code. Pass the digits as the caller said them.",
        "+14155550100",
    ),
    "email": SpeechType(
        "Email", emails.read_email, emails.say_email, "An email address.", "ada@example.com"
    ),
    "code": SpeechType(
        "Code",
        codes.read_code,
        codes.say_code,
        "A code of letters and digits, as the caller spelled it.",
        "AB12",
    ),
    "date": SpeechType(
        "Date",
        times.read_date,
        times.say_date,
        "A date, as YYYY-MM-DD.",
        "2031-06-11",
        takes_when=True,
    ),
    "time": SpeechType(
        "Time", times.read_time, times.say_time, "A time, as HH:MM on the 24-hour clock.", "15:30"
    ),
    "datetime": SpeechType(
        "Date and time",
        times.read_datetime,
        times.say_datetime,
        "A local date and time, as YYYY-MM-DDTHH:MM on the 24-hour clock. It needs no offset.",
        "2031-06-11T15:30",
        takes_when=True,
    ),
    "money": SpeechType(
        "Amount",
        money.read_money,
        money.say_money,
        "An amount of money in whole units, not cents, such as 12.5.",
        12.5,
        json_types=("number", "integer"),
    ),
}

# What `speak` takes a value of no declared type for.
_SHAPES = {
    "datetime": times.DATETIME,
    "date": times.DATE,
    "time": times.TIME,
    "phone": re.compile(r"\+[0-9]{7,15}"),
}


def normalise(value: Json, type_name: str, region: Region, when: str = "") -> Json:
    """The one spelling of this value. Raises `Unclear` rather than guess."""
    normalised = TYPES[type_name].read(text_of(value, type_name), region)
    if when:
        times.check_when(normalised, when, region)
    return normalised


def speak(value: Json, type_name: str, region: Region) -> str:
    """The value as it should be said. One that isn't of its type is said as it is written."""
    if isinstance(value, list):
        return ", ".join(speak(item, type_name, region) for item in value if item is not None)
    if isinstance(value, dict):
        return ", ".join(
            f"{to_snake(name).replace('_', ' ')}: {speak(item, '', region)}"
            for name, item in value.items()
            if item is not None
        )
    if isinstance(value, bool):
        return _NO_AND_YES.get(region.locale.language, _NO_AND_YES["en"])[value]
    if isinstance(value, str) and not type_name:
        type_name = next((name for name, shape in _SHAPES.items() if shape.fullmatch(value)), "")
    if type_name:
        with suppress(Unclear):
            return TYPES[type_name].say(text_of(value, type_name), region)
    return as_text(value)


@lru_cache(maxsize=256)
def load_libraries(region: Region) -> None:
    """Loads the code and data that the first value of each type would otherwise wait for."""
    read_number("twenty", ("en",))
    for name, speech_type in TYPES.items():
        with suppress(Unclear):
            speak(normalise(speech_type.example, name, region), name, region)


def text_of(value: Json, type_name: str) -> str:
    if isinstance(value, str):
        if len(value) > _LONGEST:
            raise Unclear("is too long. Send only the value itself")
        return clean(value)
    if type(value) in (int, float) and abs(value) < 10**15:
        if type_name == "money":
            return money.as_amount(value)
        if value >= 0 and value == int(value):
            return str(int(value))
    raise Unclear(f"has the wrong type. {TYPES[type_name].hint}".removesuffix("."))
