"""XML read as JSON data, so that a tool's reply rules work on it."""

import re
from xml.parsers.expat import ExpatError

import xmltodict

from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.limits import MAX_JSON_DEPTH
from oktivo.core.long_text import WINDOW

# The parser holds the interpreter's lock while it reads one tag.
_CROWDED_TAG = re.compile(r"""<[^\s<>]++(?:\s++[^=<>]++=\s*+(?:"[^"]*+"|'[^']*+')){10000}+""")


def parse_xml(text: str) -> JsonObject | None:
    """None if it is malformed, declares an entity, is nested too deeply or has a crowded tag."""
    # Any tag that is longer than a window is among these.
    tags = {text.rfind("<", 0, place) for place in range(WINDOW, len(text), WINDOW)}
    if any(_CROWDED_TAG.match(text, start) for start in tags):
        return None
    try:
        return xmltodict.parse(text.lstrip(), disable_entities=True, postprocessor=_simplify)
    except (ExpatError, ValueError):
        return None


def _simplify(path: Json, key: str, value: Json) -> tuple[str, Json] | None:
    if len(path) > MAX_JSON_DEPTH:
        raise ValueError("Nested too deeply")
    # These describe the markup, and would turn each plain value into an object.
    if key.startswith(("@xmlns", "@xsi:", "@xml:")) or key.endswith(":nil"):
        return None
    # A server may choose other prefixes for each reply.
    if ":" in key:
        key = ("@" if key[0] == "@" else "") + key.rpartition(":")[2]
    return key, value


class SoapFault:
    def __init__(self, fault: JsonObject) -> None:
        # SOAP 1.1's names, then 1.2's.
        reason = fault.get("faultstring") or _child(fault.get("Reason"), "Text")
        code = _text(fault.get("faultcode") or _child(fault.get("Code"), "Value"))
        self.reason = _text(reason) or code or "A SOAP fault with no reason"
        self.detail: Json = fault.get("detail") or fault.get("Detail")
        self.blames_request = code.rpartition(":")[2].startswith(("Client", "Sender"))


def find_fault(data: Json) -> SoapFault | None:
    match data:
        case {"Envelope": {"Body": {"Fault": dict(fault)}}}:
            return SoapFault(fault)
    return None


def _child(element: Json, name: str) -> Json:
    return element.get(name) if isinstance(element, dict) else None


def _text(element: Json) -> str:
    """Of the first, where there is one for each language."""
    first = element[0] if isinstance(element, list) else element
    return as_text(_child(first, "#text") or first or "")
