"""Keeps secrets out of whatever is logged or shown, in every spelling that they travel in."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote, quote_plus

from oktivo.core.jsonvalue import Json, as_text, json_text

MASK = "[redacted]"
# Masking a shorter secret by its value would mangle results that merely happen to hold it.
SHORTEST_SECRET = 8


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
        found = [spelling for spelling in self._spellings if spelling in text]
        if not found:
            return text
        # Longest first, so that a secret inside another leaves no part of that one showing.
        found.sort(key=len, reverse=True)
        return re.sub("|".join(map(re.escape, found)), MASK, text)

    def json(self, value: Json) -> Json:
        """The value, scrubbed. A clean one is returned as it is."""
        if not self._spellings:
            return value
        text = json_text(value)
        return self._walk(value) if any(each in text for each in self._spellings) else value

    def _walk(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.text(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        text = as_text(value)
        scrubbed = self.text(text)
        return value if scrubbed is text else scrubbed


def mask_keys(value: Json, names: Collection[str]) -> Json:
    """Masks by position: the values of these keys, at any depth."""
    if isinstance(value, dict):
        return {
            key: MASK if key in names and item is not None else mask_keys(item, names)
            for key, item in value.items()
        }
    return [mask_keys(item, names) for item in value] if isinstance(value, list) else value


def texts_under(value: Json, names: Collection[str], *, inside: bool = False) -> Iterator[str]:
    """The text of everything that `mask_keys` would mask."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from texts_under(item, names, inside=inside or key in names)
    elif isinstance(value, list):
        for item in value:
            yield from texts_under(item, names, inside=inside)
    elif inside and value is not None and not isinstance(value, bool):
        yield as_text(value)


def _spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    escaped = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    plain = {
        secret,
        encoded,
        encoded.replace("+", "-").replace("/", "_"),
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
