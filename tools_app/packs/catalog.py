"""The packs, and what installing each one asks for."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from oktivo.core.agent import time_zones
from oktivo.core.config_document import ConfigDocument, read_config, read_environment_name
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.speech import Region, normalise


@dataclass(frozen=True, slots=True)
class Question:
    # The pack's file has `${NAME}` where the answer goes.
    name: str
    label: str
    help: str
    # Gives the answer as it is stored. Raises `ValueError` if it isn't one.
    read: Callable[[str], str]
    problem: str
    is_secret: bool = False


@dataclass(frozen=True, slots=True)
class Pack:
    slug: str
    name: str
    icon: str
    summary: str
    # What to know before installing it.
    note: str
    questions: tuple[Question, ...]

    def read(self) -> ConfigDocument:
        source = files(__package__).joinpath(f"{self.slug}.yaml").read_bytes()
        return ConfigDocument.parse(read_config(source).config)

    def fill_connection(self, answers: Mapping[str, str]) -> JsonObject:
        """Its connection's fields. Raises `Invalid`, naming each question that was misanswered."""
        values, errors = {}, {}
        for question in self.questions:
            try:
                values[question.name] = question.read(answers.get(question.name, "").strip())
            except ValueError:
                errors[question.name] = [question.problem]
        if errors:
            raise Invalid(next(iter(errors.values()))[0], errors)
        [connection] = self.read().connections
        return {**connection, "auth": _fill(connection["auth"], values)}


def _fill(value: Json, answers: Mapping[str, str]) -> Json:
    if isinstance(value, dict):
        return {key: _fill(item, answers) for key, item in value.items()}
    name = read_environment_name(value)
    return answers[name] if name else value


def _matching(pattern: str) -> Callable[[str], str]:
    """The pattern's one group is what is kept."""

    def read(answer: str) -> str:
        if not (found := re.fullmatch(pattern, answer)):
            raise ValueError
        return found[1]

    return read


def _read_zone(answer: str) -> str:
    if not (zone := time_zones().get(answer.lower())):
        raise ValueError
    return zone


def _read_phone(answer: str) -> str:
    return str(normalise(answer, "phone", Region()))


_CAL = Pack(
    "cal",
    "Cal.com",
    "calendar-check",
    "Offer free slots, and book, move or cancel an appointment.",
    "To move or cancel a booking, a caller must give its email address and its day.",
    (
        Question(
            "CAL_API_KEY",
            "API key",
            "Make one in Cal.com's settings, under API keys.",
            _matching(r"(cal_[!-~]+)"),
            "Enter the API key, which begins with cal_",
            is_secret=True,
        ),
        Question(
            "CAL_EVENT_TYPE_ID",
            "Event type",
            "Open its settings in Cal.com, and paste that page's address here.",
            _matching(r"(?:\S*/event-types/)?([1-9][0-9]{0,11})/?(?:\?\S*)?"),
            "Enter its number, or an address such as app.cal.com/event-types/123456",
        ),
        Question(
            "CAL_TIME_ZONE",
            "Callers' time zone",
            "Cal.com writes its confirmation emails in this zone.",
            _read_zone,
            "Choose a time zone",
        ),
    ),
)
_GOOGLE_CALENDAR = Pack(
    "google-calendar",
    "Google Calendar",
    "calendar-days",
    "Find free times, and add an event.",
    "It uses the main calendar of whoever signs in, which is the next step. Put the opening hours "
    "and an appointment's length in the agent's instructions.",
    (
        Question(
            "GOOGLE_CLIENT_ID",
            "Client ID",
            "Of an OAuth client in the Google Cloud console, with the Calendar API enabled.",
            _matching(r"([!-~]+\.apps\.googleusercontent\.com)"),
            "Enter the client ID, which ends in .apps.googleusercontent.com",
        ),
        Question(
            "GOOGLE_CLIENT_SECRET",
            "Client secret",
            "",
            _matching(r"([!-~]+)"),
            "Enter the client secret",
            is_secret=True,
        ),
    ),
)
_TWILIO = Pack(
    "twilio",
    "Twilio",
    "message-square-text",
    "Send the caller a text.",
    "A caller gets five texts a day at most, and one who withholds their number gets none.",
    (
        Question(
            "TWILIO_ACCOUNT_SID",
            "Account SID",
            "It is on the first page of the Twilio Console.",
            _matching(r"(AC[0-9a-fA-F]{32})"),
            "Enter the Account SID, which is AC and 32 more characters",
        ),
        Question(
            "TWILIO_AUTH_TOKEN",
            "Auth token",
            "",
            _matching(r"([!-~]+)"),
            "Enter the auth token",
            is_secret=True,
        ),
        Question(
            "TWILIO_FROM_NUMBER",
            "Send from",
            "One of the account's numbers, with its country code.",
            _read_phone,
            "Enter the number with its country code, such as +1 415 555 0100",
        ),
    ),
)
_SLACK = Pack(
    "slack",
    "Slack",
    "hash",
    "Post a caller's message in a channel.",
    "Invite your Slack app to the channel first, or Slack will refuse its messages.",
    (
        Question(
            "SLACK_BOT_TOKEN",
            "Bot token",
            "Of a Slack app that has the scope chat:write.",
            _matching(r"(xox[bp]-[!-~]+)"),
            "Enter the bot token, which begins with xoxb-",
            is_secret=True,
        ),
        Question(
            "SLACK_CHANNEL_ID",
            "Channel",
            "Copy the channel's link in Slack, and paste it here. Its ID works too.",
            _matching(r"(?:https://\S+/)?([CG][A-Z0-9]{8,})/?"),
            "Enter the channel's link, or an ID such as C0123456789, and not its name",
        ),
    ),
)
PACKS = {pack.slug: pack for pack in (_CAL, _GOOGLE_CALENDAR, _TWILIO, _SLACK)}


# Its documents are shared, so they must not be changed.
_read_once = cache(Pack.read)


def find_pack(slot: str, origins: list[str], secret_names: set[str]) -> Pack | None:
    """The pack whose answers make a connection that fits such a slot."""
    for pack in PACKS.values():
        document = _read_once(pack)
        [connection] = document.connections
        if (
            slot == document.shared_tools[0]["connectionSlot"]
            and origins == sorted(connection["origins"])
            and secret_names <= connection["auth"].get("secrets", {}).keys()
        ):
            return pack
    return None
