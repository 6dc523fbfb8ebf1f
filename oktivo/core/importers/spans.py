"""Where the literal values are in a tool's templates, so that one can be replaced in place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, parse_json
from oktivo.core.placeholders import PLACEHOLDER

JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.S)

_JSON_TOKEN = re.compile(
    rf"{JSON_STRING.pattern}|{PLACEHOLDER.pattern}|[\[\]{{}},]|[^\s\[\]{{}},:\ufeff]++", re.S
)
_FLAT_ARRAY = re.compile(rf'\[(?:[^\[\]{{}}"]|{JSON_STRING.pattern})*+\]', re.S)
_PAIR = re.compile(r"(?:^|(?<=[&\n]))([^&=\r\n]*+)=([^&\r\n]*+)")
# A path segment's value, without what the API needs around it: 42.json, 42:cancel, Orders('42').
_SEGMENT = re.compile(
    r"(?P<noun>\w++)\(('?)(?P<key>[^'(),=]++)\2\)"
    r"|(?P<value>.+?)"
    r"(?:\.(?i:json|xml|ya?ml|csv|txt|html?|pdf|ics|vcf|rss|atom|php|aspx?|js|png|jpe?g|xlsx?)"
    r"|(?<=[0-9])\.[A-Za-z]++)?"
    r"(?::[a-z][A-Za-z]*+)?",
    re.S,
)
_ORIGIN = re.compile(r"\s*https?://[^/?]*", re.I)


@dataclass(frozen=True, slots=True)
class ValueSpan:
    # An address for the value, which stays the same while other values become placeholders.
    place: str
    label: str
    # The name that the value goes by. For a path segment, the segment before it.
    key: str
    value: Json
    field: str
    start: int
    end: int
    is_json: bool = False

    def write(self, name: str) -> str:
        """The placeholder that takes this value's place."""
        placeholder = "{{" + name + "}}"
        return f'"{placeholder}"' if self.is_json else placeholder


def is_json_template(text: str) -> bool:
    try:
        parse_json(PLACEHOLDER.sub("0", text))
    except Invalid:
        return False
    return True


def find_url_spans(tool: JsonObject) -> Iterator[ValueSpan]:
    previous = ""
    for field in ("baseUrl", "path"):
        text = tool.get(field) or ""
        path, has_query, _ = text.partition("?")
        origin = _ORIGIN.match(text)
        if field == "baseUrl" and not origin:
            continue
        segments = re.compile(r"[^/]++").finditer(path, origin.end() if origin else 0)
        for index, found in enumerate(segments):
            if not PLACEHOLDER.search(found[0]):
                key, start, end = _find_segment_value(found, previous)
                label, value = f"Path, after /{key}" if key else "Path", unquote(text[start:end])
                yield ValueSpan(f"{field}:{index}", label, key, value, field, start, end)
            previous = found[0]
        if has_query:
            yield from _find_pairs(text, len(path) + 1, field, "Query")


def find_body_spans(tool: JsonObject) -> Iterator[ValueSpan]:
    text, body_type = tool.get("bodyTemplate") or "", tool.get("bodyType")
    if body_type in ("json", "form", "multipart") and is_json_template(text):
        yield from _find_json_values(text)
    elif body_type in ("form", "multipart"):
        yield from _find_pairs(text, 0, "bodyTemplate", "Form")


def _find_segment_value(segment: re.Match[str], previous: str) -> tuple[str, int, int]:
    """A path segment's value: its name, and where it starts and ends."""
    parts = _SEGMENT.fullmatch(segment.string, *segment.span())
    # The end of an email address is no file extension.
    if not parts or "@" in unquote(parts["value"] or ""):
        return previous, *segment.span()
    return parts["noun"] or previous, *parts.span("key" if parts["noun"] else "value")


def _find_pairs(text: str, start: int, field: str, where: str) -> Iterator[ValueSpan]:
    for index, found in enumerate(_PAIR.finditer(text[start:])):
        if not PLACEHOLDER.search(found[2]):
            key, value = unquote_plus(found[1]), unquote_plus(found[2])
            ends = start + found.start(2), start + found.end(2)
            yield ValueSpan(f"{field}:pair:{index}", f"{where}: {key}", key, value, field, *ends)


def _find_json_values(text: str) -> Iterator[ValueSpan]:
    # The path to the current value: an index for each array, and a key for each object.
    steps: list[int | str | None] = []
    position = 0
    while found := _JSON_TOKEN.search(text, position):
        token, position = found[0], found.end()
        if token == "[" and (flat := _FLAT_ARRAY.match(text, found.start())):
            token, position = flat[0], flat.end()
        if token in ("{", "["):
            steps.append(0 if token == "[" else None)
        elif token in ("}", "]"):
            steps.pop()
        elif token == ",":
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
        elif steps and steps[-1] is None:
            steps[-1] = parse_json(token)
        elif token != "null" and not PLACEHOLDER.search(token) and is_json_template(token):
            keys = [step[:100] for step in steps if isinstance(step, str)]
            label = "".join(f"[{s}]" if isinstance(s, int) else f".{s!s:.100}" for s in steps)
            yield ValueSpan(
                place="bodyTemplate:" + "/".join(quote(f"{s!s:.100}", safe="") for s in steps),
                label=f"Body: {label.removeprefix('.') or 'all of it'}",
                key=keys[-1] if keys else "body",
                value=parse_json(token),
                field="bodyTemplate",
                start=found.start(),
                end=position,
                is_json=True,
            )
