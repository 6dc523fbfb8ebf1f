"""A tool's body template. Each value is escaped for the kind of body that it lands in."""

import hashlib
import html
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote_plus

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, as_text, dump_json, json_text, parse_json
from oktivo.core.pairs import encode_all, escape, parse_written_pairs
from oktivo.core.placeholders import ABSENT, PLACEHOLDER, Template, TemplateParser, Values
from oktivo.core.results import invalid_arguments
from oktivo.core.spec import ToolSpec

JSON_TYPE = "application/json"
FORM_TYPE = "application/x-www-form-urlencoded"

# Given the call's values and the arguments that no placeholder used: the body and its type.
BodyFiller = Callable[[Values, JsonObject], tuple[bytes | None, str]]

_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{PLACEHOLDER.pattern}', re.DOTALL)
# A multipart field's name can end in its part's media type: `claim;type=application/json`.
TYPED_PART = re.compile(r"(?P<name>[^;]*+);type=(?P<media>[\w.+-]++/[ -~]++)", re.ASCII)
_BOUNDARY = re.compile(r'multipart/.*?boundary="?([^";]++)', re.I)
_EMPTY_BODY = re.compile(rb"|\{\}|--oktivo-\w++--\r\n")


def parse_tree(value: Json, parser: TemplateParser) -> Json:
    """A JSON value in which each string that has placeholders is a `Template`."""
    if isinstance(value, dict):
        return {parse_tree(key, parser): parse_tree(item, parser) for key, item in value.items()}
    if isinstance(value, list):
        return [parse_tree(item, parser) for item in value]
    return parser.parse(value) if isinstance(value, str) and PLACEHOLDER.search(value) else value


def fill_tree(tree: Json, values: Values) -> Json:
    if isinstance(tree, Template):
        return tree.value(values)
    if isinstance(tree, list):
        return [item for node in tree if (item := fill_tree(node, values)) is not ABSENT]
    if not isinstance(tree, dict):
        return tree
    filled = {}
    for key, node in tree.items():
        name = key if isinstance(key, str) else key.fill(values)
        # A key that the model chose must not replace one that the admin wrote.
        is_taken = name is None or (name is not key and name in tree)
        if not is_taken and (item := fill_tree(node, values)) is not ABSENT:
            filled[name] = item
    return filled


def parse_body(spec: ToolSpec, parser: TemplateParser, content_type: str) -> BodyFiller:
    """Raises `ValueError` when the template can't be read."""
    if spec.body_type == "none":
        return lambda values, leftovers: (None, "")
    if spec.body_type == "raw":
        return _raw_body(spec.body_template, parser, content_type)
    if spec.body_type == "json":
        return _json_body(spec.body_template, parser)
    fill_form = _form_pairs(spec.body_template.strip(), parser)
    if spec.body_type == "multipart":
        return lambda values, leftovers: _multipart(fill_form(values, leftovers))
    return lambda values, leftovers: ("&".join(fill_form(values, leftovers)).encode(), FORM_TYPE)


def is_empty_body(body: bytes | None) -> bool:
    """Whether a JSON, form or multipart body has no fields."""
    return bool(_EMPTY_BODY.fullmatch(body or b""))


def is_json_part(name: str) -> bool:
    typed = TYPED_PART.fullmatch(name)
    return bool(typed and "json" in typed["media"].lower())


def _parse_json_template(text: str, parser: TemplateParser) -> Json:
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda m: f'"{m[0]}"' if m[1] else m[0], text)
    try:
        return parse_tree(parse_json(quoted), parser)
    except Invalid as error:
        raise ValueError(error.message) from None


def _json_body(text: str, parser: TemplateParser) -> BodyFiller:
    if not text.strip():
        return lambda values, leftovers: (dump_json(leftovers), JSON_TYPE)
    tree = _parse_json_template(text, parser)
    if not PLACEHOLDER.search(text):
        return lambda values, leftovers: (text.removeprefix("\ufeff").encode(), JSON_TYPE)

    def fill(values: Values, leftovers: JsonObject) -> tuple[bytes, str]:
        body = fill_tree(tree, values)
        return dump_json({} if body is ABSENT else body), JSON_TYPE

    return fill


def _form_pairs(text: str, parser: TemplateParser) -> Callable[[Values, JsonObject], list[str]]:
    """A form is written as `a={{a}}&b=1`, or as a JSON object."""
    if not text:
        return lambda values, leftovers: encode_all(leftovers.items())
    if not re.match(r'\{\s*["}]', text) and not PLACEHOLDER.fullmatch(text):
        pairs = parse_written_pairs(re.sub(r"&?\r?\n&?", "&", text), parser)
        return lambda values, leftovers: [each for pair in pairs for each in pair.fill(values)]
    tree = _parse_json_template(text, parser)

    def fill(values: Values, leftovers: JsonObject) -> list[str]:
        fields = fill_tree(tree, values)
        if not isinstance(fields, dict):
            return []
        return encode_all(
            (name, as_text(value) if is_json_part(name) else value)
            for name, value in fields.items()
        )

    return fill


def _multipart(pairs: list[str]) -> tuple[bytes, str]:
    # The boundary is a hash of the content, so the content can't contain it.
    boundary = "oktivo-" + hashlib.sha256("&".join(pairs).encode()).hexdigest()[:32]
    lines = []
    for pair in pairs:
        name, _, value = map(unquote_plus, pair.partition("="))
        typed = TYPED_PART.fullmatch(name)
        name = re.sub(r'["\r\n]', lambda match: escape(match[0]), typed["name"] if typed else name)
        lines += [f"--{boundary}", f'Content-Disposition: form-data; name="{name}"']
        lines += [f"Content-Type: {typed['media']}", "", value] if typed else ["", value]
    body = "\r\n".join([*lines, f"--{boundary}--", ""])
    return body.encode(), f"multipart/form-data; boundary={boundary}"


def _raw_body(text: str, parser: TemplateParser, content_type: str) -> BodyFiller:
    boundary = _BOUNDARY.match(content_type.strip())
    if boundary and "\r\n" not in text:
        # Multipart needs CRLF, which editors and Windows' cmd turn into LF.
        text = text.replace("\n", "\r\n")
    template = parser.parse(text)
    is_markup = text.lstrip().startswith("<")
    media = content_type.lower() or (
        "application/xml" if is_markup else "text/plain; charset=utf-8"
    )
    escape_value: Callable[[str], str] = str
    if boundary:
        escape_value = partial(_refuse_boundary, boundary[1].strip())
    elif "json" in media or "graphql" in media:
        escape_value = _escape_json_string
    elif "xml" in media or "html" in media:
        escape_value = html.escape
    elif FORM_TYPE in media:
        escape_value = escape

    def fill(values: Values, leftovers: JsonObject) -> tuple[bytes, str]:
        parts = (
            part if isinstance(part, str) else escape_value(part.text(values) or "")
            for part in template.parts
        )
        return "".join(parts).encode(), media

    return fill


def _refuse_boundary(boundary: str, text: str) -> str:
    """Multipart has no escapes, so a value that held the boundary could add parts of its own."""
    if boundary in text:
        raise invalid_arguments({"arguments": "can't hold the request's multipart boundary"})
    return text


def _escape_json_string(text: str) -> str:
    return json_text(text)[1:-1]
