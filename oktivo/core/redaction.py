"""Keeps secrets out of whatever is logged or shown, in every spelling that they travel in."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from urllib.parse import quote, quote_plus

from oktivo.core.jsonvalue import Json, as_text, json_text

MASK = "[redacted]"
# Masking a shorter secret by its value would mangle results that merely happen to hold it.
SHORTEST_SECRET = 8
# In a log, mangling a stray match costs little, and a PIN is only four digits.
_SHORTEST_SENSITIVE = 3
# Each costs a pass over the reply. The rest are still masked under their keys.
_SENSITIVE_VALUES_SOUGHT = 32
# As most tokens are. A user's is spelled out anew for each call.
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9._~-]+")


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), *, shortest: int = SHORTEST_SECRET) -> None:
        self._spellings = {
            spelling
            for secret in secrets
            if len(secret) >= shortest
            for spelling in _spellings(secret)
        }

    def __or__(self, other: "Redactor") -> "Redactor":
        both = Redactor()
        both._spellings = self._spellings | other._spellings
        return both

    def text(self, text: str) -> str:
        pattern = self._found_in(text)
        return pattern.sub(MASK, text) if pattern else text

    def json(self, value: Json) -> Json:
        """The value, scrubbed. A clean one is returned as it is."""
        pattern = self._found_in(json_text(value)) if self._spellings else None
        return _mask_matches(value, pattern) if pattern else value

    def _found_in(self, text: str) -> re.Pattern[str] | None:
        found = [spelling for spelling in self._spellings if spelling in text]
        if not found:
            return None
        # What JSON text escapes is spelled otherwise in the strings that it holds.
        found += [spelling for spelling in self._spellings if json_text(spelling)[1:-1] in found]
        # Longest first, so that a secret inside another leaves no part of that one showing.
        return re.compile("|".join(map(re.escape, sorted(found, key=len, reverse=True))))


def _mask_matches(value: Json, pattern: re.Pattern[str]) -> Json:
    if isinstance(value, dict):
        return {pattern.sub(MASK, key): _mask_matches(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_matches(item, pattern) for item in value]
    if value is None or isinstance(value, bool):
        return value
    scrubbed, count = pattern.subn(MASK, as_text(value))
    return scrubbed if count else value


def mask_keys(value: Json, names: Collection[str]) -> Json:
    """Masks by position: the values of these keys, at any depth."""
    if isinstance(value, dict):
        return {
            key: MASK if key in names and item is not None else mask_keys(item, names)
            for key, item in value.items()
        }
    return [mask_keys(item, names) for item in value] if isinstance(value, list) else value


def sensitive_redactor(holders: Json, names: Collection[str]) -> Redactor:
    """Finds the values of these keys where they recur under no key, as in a URL or a sentence."""
    texts = islice(_texts_under(holders, names), _SENSITIVE_VALUES_SOUGHT)
    return Redactor(texts, shortest=_SHORTEST_SENSITIVE)


def _texts_under(value: Json, names: Collection[str], *, inside: bool = False) -> Iterator[str]:
    """The text of everything that `mask_keys` would mask."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts_under(item, names, inside=inside or key in names)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_under(item, names, inside=inside)
    elif inside and value is not None and not isinstance(value, bool):
        yield as_text(value)


def _spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    unescaped = {secret, encoded, encoded.replace("+", "-").replace("/", "_")}
    if _NEVER_ESCAPED.fullmatch(secret):
        return unescaped
    escaped = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    plain = {
        *unescaped,
        html.escape(secret),
        html.escape(secret, quote=False),
        json_text(secret)[1:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret)[1:-1].replace("/", "\\/"),
        # How a server that reads headers as Latin-1 echoes them.
        secret.encode().decode("latin-1"),
        quote(quote(secret, safe=""), safe=""),
        *escaped,
        *(re.sub("%..", lambda match: match[0].lower(), each) for each in escaped),
    }
    # And each as it reads inside JSON text, which is where `Redactor.json` looks first.
    return plain | {json_text(each)[1:-1] for each in plain}
