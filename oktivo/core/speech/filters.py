"""What follows a `|` in a placeholder, as in `{{start|plus:30m|utc}}`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.speech import money, phones, times
from oktivo.core.speech.region import Region, Unclear
from oktivo.core.speech.types import speak, text_of

_SHIFT = re.compile(r"([+-]?[0-9]{1,5})([mhd])")
_PATTERN = re.compile(r"(?:[^%]|%[aAbBdfHIjmMpSuwyYzZ%]|%-[dHIm])+")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_MOMENTS = ("date", "datetime")


@dataclass(frozen=True, slots=True)
class Filter:
    name: str
    option: str
    # The type of the value that reaches it, if that is known.
    type_name: str

    def __str__(self) -> str:
        return f"{self.name}:{self.option}" if self.option else self.name

    def apply(self, value: Json, region: Region) -> Json:
        """Raises `Unclear`. A list's items are filtered one by one, but are spoken together."""
        if value is None:
            return None
        if isinstance(value, list) and self.name != "spoken":
            return [self.apply(item, region) for item in value]
        try:
            return _FILTERS[self.name].apply(value, self, region)
        except OverflowError:
            raise Unclear("is too far off. Check the date with the caller") from None


def _moment(value: Json, region: Region) -> datetime:
    """A date stands for the start of its day."""
    text = text_of(value, "datetime")
    if times.DATE.fullmatch(text):
        return datetime.combine(times.parse_date(text), time.min, region.zone)
    return times.parse_datetime(text, region)


def _format(value: Json, used: Filter, region: Region) -> str:
    text = text_of(value, "datetime")
    if times.TIME.fullmatch(text) and not re.search("%-?[aAbBdjmuwyYzZ]", used.option):
        return times.parse_time(text).strftime(used.option)
    return _moment(text, region).strftime(used.option)


def _plus(value: Json, used: Filter, region: Region) -> str:
    text, unit = text_of(value, "datetime"), used.option[-1]
    shift = timedelta(**{_UNITS[unit]: int(used.option[:-1])})
    if times.TIME.fullmatch(text):
        day = date(2000, 1, 1)
        moved = datetime.combine(day, times.parse_time(text)) + shift
        if moved.date() != day:
            raise Unclear("would run into another day. Ask the caller for another time")
        return f"{moved:%H:%M}"
    if unit != "d":
        return (_moment(text, region).astimezone(UTC) + shift).astimezone(region.zone).isoformat()
    if times.DATE.fullmatch(text):
        return (times.parse_date(text) + shift).isoformat()
    # Days keep the time on the wall clock, even across a clock change.
    naive = _moment(text, region).replace(tzinfo=None)
    return times.on_wall_clock(naive + shift, region).isoformat()


@dataclass(frozen=True, slots=True)
class _Definition:
    apply: Callable[[Json, Filter, Region], Json]
    # The types that it works on. Empty for all.
    takes: tuple[str, ...] = ()
    option: re.Pattern[str] = re.compile("")
    example: str = ""


_FILTERS = {
    "utc": _Definition(lambda value, _, region: times.in_utc(_moment(value, region)), _MOMENTS),
    "unix": _Definition(lambda value, _, region: int(_moment(value, region).timestamp()), _MOMENTS),
    "format": _Definition(_format, (*_MOMENTS, "time"), _PATTERN, ":%d/%m/%Y %H:%M"),
    "plus": _Definition(_plus, (*_MOMENTS, "time"), _SHIFT, ":30m, plus:-2h or plus:1d"),
    "digits": _Definition(lambda value, *_: re.sub("[^0-9]", "", as_text(value))),
    "national": _Definition(
        lambda value, _, region: phones.national_digits(text_of(value, "phone"), region), ("phone",)
    ),
    "cents": _Definition(
        lambda value, _, region: money.in_smallest_unit(text_of(value, "money"), region), ("money",)
    ),
    "spoken": _Definition(lambda value, used, region: speak(value, used.type_name, region)),
}
FILTER_NAMES = tuple(_FILTERS)


def parse_filters(written: list[str], type_name: str) -> tuple[Filter, ...]:
    """Raises `ValueError` for a filter that could never work on the value that reaches it."""
    filters, gives = [], type_name
    for each in written:
        name, _, option = (part.strip() for part in each.partition(":"))
        definition = _FILTERS[name]
        if not definition.option.fullmatch(option):
            raise ValueError(f"write this filter as {name}{definition.example}")
        if gives and definition.takes and gives not in definition.takes:
            raise ValueError(f"{name} works on {' or '.join(definition.takes)}, not on {gives}")
        filters.append(Filter(name, option, "" if gives == "text" else gives))
        if name == "utc" or (name == "plus" and gives == "date" and option[-1] != "d"):
            gives = "datetime"
        elif name != "plus":
            gives = "text"
    return tuple(filters)
