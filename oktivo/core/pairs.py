"""Name and value pairs, as a query or a form has them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote_plus

from oktivo.core.jsonvalue import Json, as_text
from oktivo.core.placeholders import ABSENT, Template, TemplateParser, Values
from oktivo.core.spec import QueryStyle

_SEPARATORS = {"comma": ",", "space": "%20", "pipe": "%7C"}


def escape(text: str) -> str:
    return quote(text, safe="")


def keep_as_written(text: str) -> str:
    """Encodes only what a request line can't hold, such as spaces and non-ASCII letters."""
    return quote(text, safe="!$%&'()*+,-./:;=?@[\\]^_`{|}~\"<>")


def _flatten(key: str, value: Json, style: QueryStyle = "repeat") -> Iterator[tuple[str, str]]:
    """Writes objects, and arrays of them, with brackets: `items[0][sku]`."""
    if isinstance(value, dict):
        for name, item in value.items():
            if item is not None:
                # Servers that read brackets keep only the last value of a repeated key.
                yield from _flatten(f"{key}[{name}]", item, "brackets")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict | list):
                yield from _flatten(f"{key}[{index}]", item, style)
            elif item is not None:
                yield (f"{key}[]" if style == "brackets" else key), as_text(item)
    elif value is not ABSENT:
        yield key, "" if value is None else as_text(value)


def encode_pairs(key: str, value: Json, style: QueryStyle = "repeat") -> list[str]:
    if style in _SEPARATORS and isinstance(value, list | dict) and value:
        items = value if isinstance(value, list) else [x for pair in value.items() for x in pair]
        joined = _SEPARATORS[style].join(escape(as_text(x)) for x in items if x is not None)
        return [f"{escape(key)}={joined}"]
    return [f"{escape(name)}={escape(text)}" for name, text in _flatten(key, value, style)]


def encode_all(pairs: Iterable[tuple[str, Json]]) -> list[str]:
    return [encoded for key, value in pairs for encoded in encode_pairs(key, value)]


@dataclass(frozen=True, slots=True)
class WrittenPair:
    """One `key=value` of a query or form that was written out, and goes out as written."""

    key: str
    template: Template

    def fill(self, values: Values) -> list[str]:
        parts = self.template.parts
        if len(parts) == 2 and isinstance(parts[0], str) and parts[0].endswith("="):
            value = self.template.placeholders[0].look_up(values)
            if isinstance(value, dict):
                return encode_pairs(self.key, value)
            if isinstance(value, list):
                return [parts[0] + escape(as_text(item)) for item in value if item is not None]
        text = self.template.fill(values, escape)
        return [] if text is None else [text]


def parse_written_pairs(text: str, parser: TemplateParser) -> tuple[WrittenPair, ...]:
    return tuple(
        WrittenPair(unquote_plus(pair.partition("=")[0]), parser.parse(pair, keep_as_written))
        for pair in text.split("&")
    )
