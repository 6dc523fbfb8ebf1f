"""Reads a reply's body as its sender meant it: as JSON, lines of JSON, XML, text or a file."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from functools import cached_property, lru_cache

from oktivo.core.http import Reply
from oktivo.core.jsonvalue import Json
from oktivo.core.long_json import PARSED_AT_ONCE, parse_long
from oktivo.core.raw_json import RawJson, draft_json, parsed, read_raw
from oktivo.core.redaction import Redactor
from oktivo.core.xml_data import SoapFault, find_fault, parse_xml

CUT_NOTE = "… [truncated: the reply ran past its Content-Length]"

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip)")
_JSON_LINES = re.compile(r"ndjson|jsonl|json-seq|stream\+json")
_PAGE_STARTS = ("<!doctype html", "<html", "<head", "<body", "<h1")
_PROLOG = re.compile(rb"""\s*<\?xml[^<>]{1,60}?encoding\s*=\s*["']([\w.-]{1,40})["']""")
# Byte order marks, the longer first, and then the start of a prolog that has none.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0?\0": "utf-16-le",
    b"\0<\0?": "utf-16-be",
}
_ANY_MARK = re.compile(b"|".join(map(re.escape, _MARKS)))
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_SAMPLE_LENGTH = 2000
# Half of an emoji, as left by a server that cut a string short. The other escapes are matched
# only to step over them.
_ESCAPES = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE | re.DOTALL)


@dataclass
class Content:
    """A reply's body: a JSON value, or else text."""

    # An object or a list may be `RawJson`.
    body: Json
    is_json: bool
    media_type: str = ""
    # The document that `value` was read from, if the reply is XML.
    xml: str = ""
    # What the model gets in place of `value` when the tool picks no fields.
    whole: Json = None
    # The `Location` of a reply with no body, which is often the only word of what was made.
    location: str = ""
    # Whether it has been searched, and has nothing to mask.
    is_clean: bool = False

    @property
    def value(self) -> Json:
        return parsed(self.body)

    @property
    def is_raw(self) -> bool:
        return isinstance(self.body, RawJson)

    @cached_property
    def written(self) -> bytes:
        """The value's JSON, which every search and measure of it shares."""
        return self.body.text if self.is_raw else draft_json(self.body)

    @property
    def is_empty(self) -> bool:
        return not self.is_json and not self.value.strip()

    @property
    def fault(self) -> SoapFault | None:
        return find_fault(self.value) if self.xml else None

    @property
    def is_server_fault(self) -> bool:
        """Like a 500, whatever its status: the work may have been done."""
        fault = self.fault
        return fault is not None and not fault.blames_request

    def scrubbed(self, redactor: Redactor) -> "Content":
        if self.is_clean:
            return self
        return self.masked_by(
            lambda part: redactor.json(part, self.written if part is self.body else b"")
        )

    def masked_by(self, mask: Callable[[Json], Json]) -> "Content":
        body = mask(self.body)
        if body is self.body and not (self.xml or self.whole):
            return self
        return replace(self, body=body, xml=mask(self.xml), whole=mask(self.whole))


def read_content(reply: Reply, is_clean: Callable[[bytes], bool] | None = None) -> Content:
    """Given `is_clean`, ordinary JSON is searched with it, and left unparsed."""
    media_type, charset = _read_content_type(reply.content_type)
    is_ordinary = len(reply.body) <= PARSED_AT_ONCE and _may_be_json(media_type, charset)
    if is_clean and is_ordinary and (raw := read_raw(reply.body)):
        return Content(raw, True, media_type, is_clean=is_clean(raw.text))
    if _BINARY.match(media_type):
        return _describe_file(reply, media_type)
    text = _decode(reply.body, charset)
    start = text.lstrip()[:1]
    if not start and reply.headers and not reply.is_cut:
        return Content(text, False, media_type, location=reply.headers.get("Location", ""))
    if "json" in media_type or start in ("{", "["):
        with suppress(ValueError):
            return Content(_parse_json(text, media_type, reply.is_cut), True, media_type)
    elif start == "<" and not is_page(text, media_type) and (data := parse_xml(text)):
        return Content(data, True, media_type, xml=text)
    if _is_binary(text[:_SAMPLE_LENGTH]):
        return _describe_file(reply, media_type)
    return Content(text + CUT_NOTE if reply.is_cut else text, False, media_type)


def is_page(text: str, media_type: str) -> bool:
    start = text.lstrip()[:500].lower()
    if start.startswith("<?xml"):
        # PHP labels everything as HTML unless it is told otherwise.
        return "<html" in start
    return start.startswith(_PAGE_STARTS) or ("html" in media_type and start.startswith("<"))


def _parse_json(text: str, media_type: str, is_cut: bool) -> Json:
    if "\\" in text and ("\\ud" in text or "\\uD" in text):
        text = _ESCAPES.sub(lambda match: "\ufffd" if match[1] else match[0], text)
    # Lines are always a list, so that a path finds the same in one record as in many.
    if not (_names_lines(media_type) and text.strip()):
        try:
            return parse_long(text)
        except ValueError:
            if "json" not in media_type or not text.lstrip().startswith("{"):
                raise
    if is_cut:
        raise ValueError("Records may be missing")
    lines = (line.strip("\x1e \t\r") for line in text.split("\n"))
    try:
        return [parse_long(line) for line in lines if line]
    except ValueError:
        # One record, printed over several lines.
        return [parse_long(text)]


def _decode(body: bytes, charset: str) -> str:
    if mark := _ANY_MARK.match(body):
        charset = _MARKS[mark[0]]
    elif not charset and (prolog := _PROLOG.match(body)):
        # .NET writes "utf-16" over UTF-8. A prolog that reads as ASCII is in no wide encoding.
        named = _known_charset(prolog[1].decode())
        charset = named if named and b"<?".decode(named, errors="replace") == "<?" else ""
    return body.decode(charset or "utf-8", errors="replace").removeprefix("\ufeff")


def _is_binary(sample: str) -> bool:
    """Text in the wrong encoding has unreadable bytes too, but no control characters."""
    controls = len(_CONTROL.findall(sample))
    is_noise = controls > 1 and (controls + sample.count("\ufffd")) * 10 > len(sample)
    return is_noise or sample.startswith("%PDF-")


def _describe_file(reply: Reply, media_type: str) -> Content:
    named = "binary data" if media_type.startswith("text/") else media_type
    return Content(f"({len(reply.body)} bytes of {named})", False, media_type)


@lru_cache(maxsize=256)
def _may_be_json(media_type: str, charset: str) -> bool:
    """Whether a body that reads as one JSON value in UTF-8 is just that."""
    return charset in ("", "utf-8") and not (_BINARY.match(media_type) or _names_lines(media_type))


@lru_cache(maxsize=256)
def _names_lines(media_type: str) -> bool:
    return bool(_JSON_LINES.search(media_type))


@lru_cache(maxsize=256)
def _read_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["Content-Type"] = header
    return message.get_content_type(), _known_charset(message.get_content_charset(""))


def _known_charset(name: str) -> str:
    try:
        b"?".decode(name, errors="replace")
    except (LookupError, ValueError):
        return ""
    return name
