"""The caller's turns: how many there have been, and whether the last one began with a no."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Annotated, NamedTuple

from pydantic import Field

from oktivo.core.api_model import ApiModel
from oktivo.core.jsonvalue import Json
from oktivo.core.speech import Region

TurnNumber = Annotated[int, Field(ge=0, le=1_000_000_000)]


class _Words(NamedTuple):
    """Patterns for text in lower case, with no accents or apostrophes."""

    # What people say before they get to the point.
    fillers: str
    noes: str
    # These begin like a no, and mean yes.
    assents: str = "(?!)"


_WORDS = {
    "en": _Words(
        "u+[hm]+|e+r*m*|e+h+|a+h+|o+h+|o+ps|h*m+|well|so|actually|sorry|im sorry|but|please|just"
        "|i said|i mean|ok|okay",
        "no+|nope|nah|not|negative|never|nevermind|wait|hold on|hold up|hang on|stop|cancel"
        "|wrong|incorrect|dont|do not|i dont|i do not|i didnt|i did not|forget it|scratch that"
        "|(?:one|a) (?:moment|second|sec|minute)|(?:absolutely|definitely|certainly) not"
        "|(?:thats|its|that is|it is|this is) (?:all )?(?:(?:the )?wrong|incorrect|not)"
        "|(?:that|it) isnt|the wrong|(?:you|youve|you have) (?:got )?(?:it|that|the) wrong"
        "|uh-uh|nuh.?uh|(?:id |i would )?rather not"
        # A yes that is taken back at once. "Yes, cancel it" and "Yes, no changes" still agree.
        r"|(?:yes|yeah|yep)\W+(?:wait|hold on|hang on|no(?= *(?:[^\w ]|$)| wait))",
        "no problem|no worries|not a problem",
    ),
    "es": _Words(
        "e+[hm]+|a+[hy]+|uy|m+|pues|bueno|pero|perdon|perdona|perdone|disculpa|disculpe|que|mejor",
        "no+|nunca|negativo|espera|espere|esperate|(?:un )?(?:momento|momentito|segundo)|alto"
        "|pare|para nada|cancela|cancele|cancelar|cancelalo|incorrecto|claro que no"
        "|(?:eso|asi|todavia|aun) no|(?:eso )?(?:esta|es) (?:mal|incorrecto|equivocado)",
        "no hay problema",
    ),
    "fr": _Words(
        "h?e+u+h*|a+h+|o+h+|h*m+|ben|bah|alors|mais|pardon|desolee?|en fait",
        "non+|nan|jamais|attends|attendez|arrete|arretez|annule|annulez|annuler|faux|incorrect"
        "|une? (?:instant|moment|seconde|minute)|(?:surtout |absolument )?pas"
        "|cest (?:faux|incorrect|une erreur|pas)|ce nest pas|je ne veux pas",
        "pas de (?:probleme|soucis?)",
    ),
    "de": _Words(
        "a+h+m*|o+h+|h*m+|ach|also|aber|bitte|eigentlich|entschuldigung",
        "nein+|nee+|nicht|niemals|warte|warten sie|(?:einen )?(?:moment|augenblick)|halt|stopp"
        "|falsch|abbrechen|auf keinen fall|(?:lieber|doch|noch|so) nicht"
        "|(?:das )?(?:ist falsch|ist nicht|stimmt (?:so )?nicht)",
    ),
}
# A no is found at the start of a message, so the rest of a long one isn't read.
_OPENING_LENGTH = 120
_MOST_MESSAGES = 50


class TurnFields(ApiModel):
    """Where the conversation stands. The agent server says so, and never the model."""

    turn: TurnNumber | None = Field(
        default=None, description="How many turns the caller has had. Messages in a row are one"
    )
    caller_said: str | None = Field(
        default=None, repr=False, description="The caller's last turn. It is never stored"
    )


class CallerTurn(NamedTuple):
    # None if there is no transcript to count in.
    number: int | None = None
    # Each of the turn's messages, on a line of its own.
    said: str = ""


def read_transcript(transcript: Json, text_key: str) -> CallerTurn:
    """From a platform's list of messages, each with a `role`."""
    if not isinstance(transcript, list):
        return CallerTurn()
    return count_turns(
        (message["role"] == "user", message[text_key])
        for message in transcript
        if isinstance(message, dict)
        and message.get("role") in ("user", "agent", "assistant", "bot")
        and isinstance(message.get(text_key), str)
    )


def count_turns(messages: Iterable[tuple[bool, str]]) -> CallerTurn:
    """`messages` has who spoke, as True for the caller and False for the agent, and their words.

    Only the agent's speech ends a turn. A caller who talks on during a tool call has heard nothing.
    """
    number, is_callers_turn = 0, False
    said: list[str] = []
    for is_caller, text in messages:
        if not text.strip():
            continue
        if is_caller and not is_callers_turn:
            number, said = number + 1, []
        if is_callers_turn := is_caller:
            said.append(text)
    return CallerTurn(number, "\n".join(said))


def begins_with_no(said: str, language: str) -> bool:
    """Whether any of a turn's messages does. `language` is the agent's.

    English always counts. With a language that has no words here, all of them count.
    """
    refusal = _refusal_pattern(_choose_languages(language))
    messages = said.rsplit("\n", _MOST_MESSAGES)
    return any(refusal.match(_plain(each.strip()[:_OPENING_LENGTH])) for each in messages)


def _choose_languages(language: str) -> tuple[str, ...]:
    code = Region(language=language).locale.language
    # English is also the locale of an agent whose language isn't recognised.
    is_known = code in _WORDS and (code != "en" or language.lower().startswith("en"))
    return ("en", code) if is_known else tuple(_WORDS)


@cache
def _refusal_pattern(languages: tuple[str, ...]) -> re.Pattern[str]:
    columns = zip(*(_WORDS[language] for language in languages), strict=True)
    fillers, noes, assents = ("|".join(column) for column in columns)
    # The atomic group reads each filler one way only, so a long stammer costs no backtracking.
    lead = rf"\W*+(?>(?:{fillers})\b\W*+)*?"
    return re.compile(rf"{lead}(?!(?:{assents}) *(?:[^\w ]|$))(?:{noes})\b")


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().replace("\u00b4", ""))
    return " ".join(re.sub(r"[\u0300-\u036f'`\u2018\u2019]", "", letters).split())
