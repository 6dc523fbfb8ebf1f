"""Email addresses, in lower case."""

import re
from functools import lru_cache

from oktivo.core.speech import words
from oktivo.core.speech.region import Region, Unclear

_ASK = "Ask the caller to spell it, and send it as name@example.com"
_SEVERAL_WORDS = (
    "begins with several words. Ask the caller whether they are joined, or have a dot or another "
    "sign between them, and send it as name@example.com"
)
_SAID = {
    "en": {"@": "at", ".": "dot", "_": "underscore", "-": "dash", "+": "plus"},
    "es": {"@": "arroba", ".": "punto", "_": "guion bajo", "-": "guion", "+": "más"},
    "fr": {"@": "arobase", ".": "point", "_": "tiret bas", "-": "tiret", "+": "plus"},
    "de": {"@": "at", ".": "punkt", "_": "unterstrich", "-": "bindestrich", "+": "plus"},
}
_SIGNS = {word: sign for said in _SAID.values() for sign, word in said.items()}
_SIGNS |= {"at sign": "@", "period": ".", "full stop": ".", "under score": "_", "hyphen": "-"}
_SIGNS |= {"minus": "-", "guión bajo": "_", "guión": "-", "arrobase": "@", "ät": "@"}
_SIGN_WORD = re.compile(rf"(?<!\S)({'|'.join(sorted(_SIGNS, key=len, reverse=True))})(?!\S)")
# As in "k-i-n-g", whose hyphens may or may not be part of the address.
_HYPHEN_SPELLED = re.compile(r"(?<!\w)\w-\w-\w(?!\w)")
# Valid before any domain that is. Anything else is left to the validator.
_USUAL = re.compile(r"(?=.{1,254}$)(?=[^@]{1,64}@)([a-z0-9_+-]+(?:\.[a-z0-9_+-]+)*)@([a-z0-9.-]+)")


def read_email(text: str, region: Region) -> str:
    text = text.lower().removeprefix("mailto:").removesuffix(".").strip()
    if " " in text:
        text = _join_dictation(text, region)
    # Checking the domain is most of the cost, and callers share a few domains.
    usual = _USUAL.fullmatch(text)
    return text if usual and _is_plain_domain(usual[2]) else _validate(text)


@lru_cache(maxsize=1024)
def _is_plain_domain(domain: str) -> bool:
    return _validate(f"a@{domain}") == f"a@{domain}"


def _validate(text: str) -> str:
    from email_validator import EmailNotValidError, validate_email

    try:
        checked = validate_email(text, check_deliverability=False, allow_smtputf8=False)
    except EmailNotValidError:
        raise Unclear(f"isn't an email address. {_ASK}") from None
    return checked.normalized


def say_email(text: str, region: Region) -> str:
    said = _SAID.get(region.locale.language)
    return re.sub("[@._+-]", lambda sign: f" {said[sign[0]]} ", text) if said else text


def _join_dictation(text: str, region: Region) -> str:
    unclear = Unclear(f"can't be read for certain. {_ASK}")
    # A full stop after a lone letter may only be the transcript's: "a. d. a."
    if _HYPHEN_SPELLED.search(text) or re.search(r"(?<!\S)\w\. ", text):
        raise unclear
    text = words.drop_examples(text).lower().replace(", ", " ")
    parts = re.split("([@._+-])", _SIGN_WORD.sub(lambda word: _SIGNS[word[0]], text))
    languages = words.languages_of(region)
    for index, part in enumerate(parts):
        pieces = part.split()
        # "ada underscore seven" may end in 7.
        if "@" in parts[index:] and words.read_number(part.strip(), languages):
            raise unclear
        if len(pieces) > 1:
            spelled = [each for each in pieces if len(each) > 1 and not each.isdigit()]
            spelled = [each for each in spelled if each not in words.REPEATS]
            # "ada one" may end in 1.
            if any(_is_doubtful(each, languages) for each in spelled):
                raise unclear
            # Talk may come before or after an address: "try ada at …", "… dot com please".
            if index == 0 and len(spelled) > 1:
                raise Unclear(_SEVERAL_WORDS)
            if index == len(parts) - 1 and (len(spelled) > 1 or len(pieces[0]) > 2):
                raise unclear
            if (expanded := words.expand_repeats(pieces)) is None:
                raise unclear
            pieces = expanded
        parts[index] = "".join(pieces)
    return "".join(parts)


def _is_doubtful(word: str, languages: tuple[str, ...]) -> bool:
    is_listed = word in words.DOUBTFUL or word in words.NATO or word in ("hundred", "thousand")
    return is_listed or bool(words.read_number(word, languages))
