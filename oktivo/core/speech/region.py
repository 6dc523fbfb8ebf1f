"""Where and when a value is heard or said."""

from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

if TYPE_CHECKING:
    from babel import Locale


class Unclear(ValueError):
    """A value can't be read for certain. The message says what to ask, and never quotes it."""


class Region(NamedTuple):
    time_zone: str = "UTC"
    language: str = ""
    country: str = ""
    currency: str = ""
    # Lends its country to a national number, when the agent has none.
    caller_number: str = ""
    # Without it, `x-when` isn't judged.
    now: datetime | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @property
    def locale(self) -> "Locale":
        return _find_locale(self.language, self.country)

    def describe_today(self, now: datetime) -> str:
        """A line for a model, which needs it to work out "next Tuesday"."""
        local = now.astimezone(self.zone)
        offset = local.isoformat(timespec="seconds")[19:]
        return f"Today is {local:%A, %Y-%m-%d}, in the time zone {self.time_zone} (UTC{offset})."


@lru_cache(maxsize=256)
def _find_locale(language: str, country: str) -> "Locale":
    """An agent's language is free text: `es`, `pt-BR` or `German`. English stands in for others."""
    from babel import Locale, UnknownLocaleError

    codes = {name.lower(): code for code, name in Locale("en").languages.items()}
    code = codes.get(language.lower(), language.replace("-", "_")) or "en"
    for candidate in (f"{code}_{country}", code, code.partition("_")[0]):
        try:
            return Locale.parse(candidate)
        except (ValueError, UnknownLocaleError):
            continue
    return Locale("en")


def with_plain_spaces(text: str) -> str:
    """Babel writes no-break spaces, which some voices stumble on."""
    return text.replace("\u202f", " ").replace("\u00a0", " ")
