"""Reads an OpenAPI document defensively: a part of the wrong type counts as empty."""

import html
import json
import re

from oktivo.core.errors import Invalid, TooLarge
from oktivo.core.jsonvalue import Json, JsonObject, as_text, parse_json
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from oktivo.core.schema import follow_ref
from oktivo.core.yaml_reader import parse_yaml

TOO_LARGE = f"The document is too large: the limit is {MAX_DOCUMENT_BYTES >> 20} MB"

_MARKUP = re.compile(r"</?(?:a|b|br|code|div|em|i|li|ol|p|span|strong|ul)\b[^<>]*+>|[\x00-\x1f]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
# A line's indent and key, where a web page's copy has no-break spaces.
_LINE_START = re.compile(r"""^[ \xa0-]*+(?:[\w$/{}.'"-]++:\xa0)?""", re.M)
_LINK = re.compile(r"\[([^\[\]]*+)\]\([^()\s]*+\)")
_LONGEST_CHAIN = 32


class Unimportable(Exception):
    """One operation can't become a tool. The message is the reason."""


def read_document(data: bytes | str) -> JsonObject:
    """Raises `Invalid` about `document`, naming the cause, or `TooLarge`."""
    try:
        return _check_version(_parse(data))
    except Invalid as error:
        raise Invalid(error.message, {"document": [error.message]}) from None


def resolve(document: JsonObject, part: Json) -> JsonObject:
    """A parameter, body or path, or the one that its `$ref` leads to."""
    for _ in range(_LONGEST_CHAIN):
        ref = object_of(part).get("$ref")
        if not isinstance(ref, str):
            return object_of(part)
        if (part := follow_ref(document, ref)) is None:
            raise Unimportable(explain_ref(ref))
    raise Unimportable("Its references go round in a loop")


def explain_ref(ref: str) -> str:
    where = "isn't in the document" if ref.startswith("#") else "is in another file"
    return f"The reference {ref[:200]} {where}"


def object_of(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def list_of(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def text_of(value: Json) -> str:
    return as_text(value) if isinstance(value, str | int | float) else ""


def prose_of(value: Json, longest: int) -> str:
    """A description as one short run of plain text, since a model pays for it on every turn."""
    if value is None:
        return ""
    text = _LINK.sub(r"\1", _MARKUP.sub(" ", _COLOUR.sub("", text_of(value)[: longest * 4])))
    text = " ".join(html.unescape(text).split())
    if len(text) <= longest:
        return text
    sentences = text[:longest].rpartition(". ")[0]
    return f"{sentences}." if len(sentences) > longest // 2 else text[: longest - 1] + "…"


def _parse(data: bytes | str) -> Json:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise TooLarge(TOO_LARGE, {"document": [TOO_LARGE]})
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Invalid("The document isn't UTF-8 text: send OpenAPI as JSON or YAML") from None
    text = text.removeprefix("\ufeff")
    if fence := re.match(r"\s*+```\w*+", text):  # copied from a Markdown page
        text = text[fence.end() :].rstrip().removesuffix("```")
    if re.match(r"\s*+<", text):
        raise Invalid("This is a web page or XML, not OpenAPI: use the JSON or YAML file itself")
    if re.match(r"\s*+/[/*]", text):
        raise Invalid("The document starts with a comment, which JSON can't hold: remove it")
    if "\xa0" in text:
        text = _LINE_START.sub(lambda found: found[0].replace("\xa0", " "), text)
    return parse_json(text) if re.match(r'\s*+\{\s*+"', text) else parse_yaml(text)


def _check_version(parsed: Json) -> JsonObject:
    document = object_of(parsed)
    version = text_of(document.get("openapi", document.get("swagger"))).strip()
    if "_postman_id" in object_of(document.get("info")):
        raise Invalid("This is a Postman collection, not OpenAPI: copy a request as cURL instead")
    if not version:
        raise Invalid('This isn\'t an OpenAPI document: it has no "openapi" or "swagger" version')
    if version.partition(".")[0] not in ("2", "3"):
        raise Invalid(f"OpenAPI {version[:20]} isn't supported: use 2.0, 3.0 or 3.1")
    if not object_of(document.get("paths")):
        raise Invalid("This OpenAPI document has no paths, so there is nothing to import")
    return document
