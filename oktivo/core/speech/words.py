"""The words that people use when they dictate digits and letters."""

import re
import unicodedata
from itertools import pairwise

from oktivo.core.speech.region import Region

_DIGITS = {
    "en": "zero one two three four five six seven eight nine",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
}
_DIGIT_WORDS = {
    language: {word: str(digit) for digit, word in enumerate(words.split())}
    for language, words in _DIGITS.items()
}
_DIGIT_WORDS["en"]["niner"] = "9"
_DIGIT_WORDS["de"] |= {"zwo": "2", "fuenf": "5"}

REPEATS = {"double": 2, "doble": 2, "doppel": 2, "triple": 3, "treble": 3}
_NATO = (
    "alfa alpha bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike "
    "november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu"
)
NATO = {word: word[0] for word in _NATO.split()}
# Letters' names, digits' homophones and small talk. Each may not be meant as it is spelled.
_DOUBTFUL = (
    "ay bee be cee see sea dee ee ef eff gee aitch eye jay kay el ell em en oh owe pee pea cue "
    "queue ar are ess tee tea you vee ex why zed zee won to too for fore ate um umm uh uhm er erm "
    "ah eh hm hmm mm mhm and or no not nope yes yeah yep ok okay so is it its it's my the as in "
    "of all cap caps capital lowercase uppercase space then sorry wait that's like email dot "
    "hi hey bye was our her his i'm got try use now new old per but yet me us "
    "ce de ge ka ele eme ene pe cu ere ese te uve es mi la con sin si et le est mon non oui euh "
    "und ist ja nein äh ähm die der das ein ha jot vau we ix zet"
)
DOUBTFUL = frozenset(_DOUBTFUL.split())

_EXAMPLE = re.compile(
    r"(?<![\w'@.-])([a-z]),? (?:as in|as|like in|like|for|de|como|comme|wie) (\1[^\W\d]{2,})\b",
    re.IGNORECASE,
)
_HYPHENATED = re.compile(r"[^\W\d]+(?:-[^\W\d]+)+")


def clean(text: str) -> str:
    """Single spaces, plain hyphens, and none of the invisible marks that come with a paste."""
    if not text.isascii():
        plain = {"Cf": "", "Pd": "-"}
        text = unicodedata.normalize("NFKC", text)
        text = "".join(plain.get(unicodedata.category(each), each) for each in text)
    return " ".join(text.split())


def drop_examples(text: str) -> str:
    """Turns "B as in boy" into "B". An example that starts with another letter is left."""
    return _EXAMPLE.sub(lambda found: found[1].upper(), text)


def languages_of(region: Region) -> tuple[str, ...]:
    if not region.language:
        return tuple(_DIGITS)
    own = region.locale.language
    return (own, "en") if own in _DIGITS else ("en",)


def read_number(word: str, languages: tuple[str, ...]) -> str:
    """The digits of a number below 100 that is written as a word, or else empty."""
    for language in languages:
        if digit := _DIGIT_WORDS[language].get(word):
            return digit
    if len(word) < 3 or not word[0].isalpha():
        return ""
    from text_to_num import text2num

    for language in languages:
        try:
            number = text2num(word, language)
        except ValueError:
            continue
        # Ordinals and leading zeros are read too, and neither is a plain pair of digits.
        if 10 <= number < 100 and not re.search(r"z[eé]ro|cero|null|th$|ième$", word):
            return str(number)
    return ""


def split_words(text: str, languages: tuple[str, ...]) -> list[str]:
    """Splits at spaces and punctuation, but keeps "twenty-one" whole."""
    words: list[str] = []
    for chunk in re.split(r"[ ,./()]+", text):
        is_number = _HYPHENATED.fullmatch(chunk) and read_number(chunk.lower(), languages)
        words += [chunk] if is_number else chunk.split("-")
    return [word for word in words if word]


def may_run_together(words: list[str], languages: tuple[str, ...]) -> bool:
    """Whether two neighbours may be one number or two: "twenty one" is 21, or 20 and 1."""
    for first, second in pairwise(words):
        if first == "quatre" and second.startswith("vingt"):
            return True
        number = read_number(first, languages)
        if len(number) == 2 and number[1] == "0":
            following = read_number(second, languages) or second
            is_french = first in ("dix", "soixante") or first.endswith(("vingt", "vingts", "-dix"))
            if following in ("y", "et") or (
                (number != "10" or is_french)
                and re.fullmatch("[1-9]|1[0-9]" if is_french else "[1-9]", following)
            ):
                return True
    return False


def expand_repeats(pieces: list[str]) -> list[str] | None:
    """Turns "double", "5" into "55". None if what follows isn't one digit or letter."""
    expanded, times = [], 1
    for piece in pieces:
        # "Double u" may be W.
        if times > 1 and (len(piece) != 1 or not piece.isalnum() or piece in "uUvV"):
            return None
        if piece in REPEATS:
            times = REPEATS[piece]
        else:
            expanded.append(piece * times)
            times = 1
    return expanded if times == 1 else None
