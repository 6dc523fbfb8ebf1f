"""Dates and times. Only ISO forms are read: relative dates and am/pm are the model's job."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

from oktivo.core.speech.region import Region, Unclear, with_plain_spaces

_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
DATE = re.compile(_DATE)
TIME = re.compile(r"[0-9]{2}:[0-9]{2}(:00(\.0+)?)?")
DATETIME = re.compile(
    _DATE
    + r"[Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)? ?([Zz]|[+-][0-9]{2}(:?[0-5][0-9])?)?"
)


def parse_date(text: str) -> date:
    with suppress(ValueError):
        if DATE.fullmatch(text):
            return date.fromisoformat(text)
    raise Unclear(
        "must be a real date, as YYYY-MM-DD. If you aren't sure which day, ask the caller"
    )


def parse_time(text: str) -> time:
    with suppress(ValueError):
        if TIME.fullmatch(text) and text < "24":
            return time.fromisoformat(text)
    raise Unclear(
        "must be HH:MM on the 24-hour clock, such as 09:30 or 15:30. "
        "If you aren't sure whether it is morning or afternoon, ask the caller"
    )


def parse_datetime(text: str, region: Region) -> datetime:
    """The moment in the agent's zone. With no offset, the text is that zone's wall clock."""
    moment = None
    with suppress(ValueError, OverflowError):
        if DATETIME.fullmatch(text) and text[11:13] < "24":
            written = datetime.fromisoformat(text[:11] + text[11:].upper().replace(" ", ""))
            moment = written.astimezone(region.zone) if written.tzinfo else written
    # A year outside these is a slip, and the last one can overflow in UTC.
    if moment is None or not 1900 <= moment.year < 9999:
        raise Unclear(
            f"must be a real date and time in {region.time_zone}, as YYYY-MM-DDTHH:MM on the "
            "24-hour clock. If you aren't sure of the day or the time, ask the caller"
        )
    return moment if moment.tzinfo else on_wall_clock(moment, region)


def on_wall_clock(naive: datetime, region: Region) -> datetime:
    first, second = (naive.replace(tzinfo=region.zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() == second.utcoffset():
        return first
    change = f"in {region.time_zone}, because the clocks change that day"
    if first.timestamp() > second.timestamp():
        raise Unclear(f"doesn't exist {change}. Ask the caller for another time")
    raise Unclear(f"happens twice {change}. Ask the caller which is meant, and add its UTC offset")


def read_date(text: str, region: Region) -> str:
    return parse_date(text).isoformat()


def read_time(text: str, region: Region) -> str:
    return parse_time(text).isoformat("minutes")


def read_datetime(text: str, region: Region) -> str:
    return parse_datetime(text, region).isoformat()


def in_utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def check_when(normalised: str, when: str, region: Region) -> None:
    """Today's date counts as both future and past."""
    if region.now is None:
        return
    if DATE.fullmatch(normalised):
        ahead = date.fromisoformat(normalised) - region.now.astimezone(region.zone).date()
    else:
        ahead = datetime.fromisoformat(normalised) - region.now
    if ahead.total_seconds() * (1 if when == "future" else -1) < 0:
        clock = f"It is {region.now.astimezone(region.zone):%H:%M} there."
        today = region.describe_today(region.now)
        raise Unclear(f"must be in the {when}. {today} {clock} Check the date with the caller")


def say_date(text: str, region: Region) -> str:
    from babel.dates import format_date

    return with_plain_spaces(format_date(parse_date(text), "full", region.locale))


def say_time(text: str, region: Region) -> str:
    from babel.dates import format_time

    return with_plain_spaces(format_time(parse_time(text), "short", locale=region.locale))


def say_datetime(text: str, region: Region) -> str:
    from babel.dates import get_datetime_format

    moment = parse_datetime(text, region)
    pattern = str(get_datetime_format("full", region.locale)).replace("'", "")
    clock, day = say_time(f"{moment:%H:%M}", region), say_date(f"{moment:%Y-%m-%d}", region)
    return with_plain_spaces(pattern.format(clock, day))
