"""Booking references and the like: upper-case letters and digits."""

import re

from oktivo.core.speech import words
from oktivo.core.speech.region import Region, Unclear

_ASK = "Ask the caller to spell it one character at a time, and send only its letters and digits"
_SEPARATORS = ("dash", "hyphen", "guion", "guión", "tiret", "bindestrich")
# In "ref 123", the word may only say what follows.
_LABELS = ("ref", "num", "nr", "id", "pin")
_PLAIN = re.compile("[A-Z0-9]+")
_LONGEST_BARE_RUN = 3
# What a model writes when it has no code.
_STAND_IN = re.compile(
    r"(?i)\W*(unknown|unsure|unclear|unavailable|unspecified|undefined|none|nothing|null|nil|n/a"
    r"|n\.a|tbd|tba|idk|pending|missing|empty|blank|placeholder|string|code|hello|thanks"
    r"|desconocido|ninguno|inconnu|aucun|unbekannt|keiner?)\W*"
)


def read_code(text: str, region: Region) -> str:
    if _STAND_IN.fullmatch(text):
        raise Unclear(f"is a word, not a code. {_ASK}")
    if _PLAIN.fullmatch(text):
        return text
    languages = words.languages_of(region)
    text = re.sub(r"(?i)\bx-ray\b", "xray", words.drop_examples(text.removeprefix("#")))
    said = [word for word in words.split_words(text, languages) if word.lower() not in _SEPARATORS]
    lowered = [word.lower() for word in said]
    meanings = [_meaning(word, languages) for word in lowered]
    is_dictated = sum(map(bool, meanings)) > 1
    # "abc 123" is a code, but in "a b 1 bye" a short word is more likely talk.
    is_compact = len(said) == 2 and any(word.isdigit() for word in said)
    pieces = []
    for index, (word, meaning) in enumerate(zip(said, meanings, strict=True)):
        # In "SIX 123" the word may be three letters, and in "four o seven" the o may be a zero.
        neighbours = meanings[max(index - 1, 0) : index + 2]
        if (meaning and word.isupper() and not is_dictated) or (
            word in ("o", "O") and any(each.isdigit() for each in neighbours)
        ):
            pieces.append("?")
        else:
            pieces.append(
                meaning or _as_written(word, is_typed=" " not in text, is_compact=is_compact)
            )
    code = "".join(words.expand_repeats(pieces) or ()).upper()
    if not _PLAIN.fullmatch(code) or words.may_run_together(lowered, languages):
        raise Unclear(f"can't be read for certain. {_ASK}")
    return code


def say_code(text: str, region: Region) -> str:
    return " ".join(text)


def _meaning(word: str, languages: tuple[str, ...]) -> str:
    if word in words.REPEATS:
        return word
    return words.NATO.get(word) or words.read_number(word, languages)


def _as_written(word: str, *, is_typed: bool, is_compact: bool) -> str:
    """The word if it stands for its own characters, or else "?"."""
    if not word.isascii():
        return "?"
    if len(word) == 1 or not word.isalpha():
        return word
    is_short = is_compact and len(word) <= _LONGEST_BARE_RUN
    if word.lower() in _LABELS and not is_typed:
        return "?"
    if word.lower() in words.DOUBTFUL:
        # "BE-12" was typed, but "be 12" may be B12.
        return word if word.isupper() and is_typed else "?"
    has_no_vowel = not re.search("(?i)[aeiouy]", word)
    return word if is_typed or is_short or has_no_vowel or word.isupper() else "?"
