"""The keywords of one OpenAPI schema that a tool keeps, spelled as JSON Schema 2020-12."""

import math
import re
from functools import lru_cache

from oktivo.core.errors import Invalid
from oktivo.core.importers.openapi.document import list_of, object_of, text_of
from oktivo.core.importers.openapi.references import is_object
from oktivo.core.jsonvalue import Json, JsonObject, parse_json
from oktivo.core.schema import SCALAR_TYPES, can_run_pattern

_TYPE_NAMES = (*SCALAR_TYPES.values(), "array", "object")
_ALIASES = {"int": "integer", "long": "integer", "float": "number", "bool": "boolean"}
_FORMATS = ("date", "date-time", "time", "duration", "email", "uri", "uuid", "ipv4", "ipv6")
_COUNTS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_LIMITS = (*_COUNTS["string"], *_COUNTS["array"], *_BOUNDS, *_BOUNDS.values())
_LONGEST_VALUE = 500
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
# The forms without an offset that APIs use under each format, although the format needs one.
_LOCAL_TIMES = {"date-time": (f"{_DAY}T{_CLOCK}", f"{_DAY} {_CLOCK}", _DAY), "time": (_CLOCK,)}


def read_types(merged: JsonObject) -> list[str]:
    """The types, other than null, that a schema declares or implies. An empty list means any."""
    written = [
        text_of(each).lower() for each in list_of(merged.get("type")) or [merged.get("type")]
    ]
    types = [name for name in _TYPE_NAMES if name in [_ALIASES.get(w, w) for w in written]]
    if types:
        return types
    if is_object(merged) or "items" in merged:
        return ["array" if "items" in merged else "object"]
    listed = {SCALAR_TYPES.get(type(value)) for value in list_choices(merged)}
    is_text = "pattern" in merged or merged.get("format") in _FORMATS
    return ["string"] if is_text else [name for name in _TYPE_NAMES if name in listed]


def is_nullable(merged: JsonObject) -> bool:
    declared = list_of(merged.get("type")) or [merged.get("type")]
    return any(is_on(merged.get(key)) for key in ("nullable", "x-nullable")) or "null" in declared


def is_on(switch: Json) -> bool:
    return text_of(switch).lower() == "true"


def find_example(described: JsonObject) -> Json:
    """The first example of a schema, a parameter or a media type."""
    listed = described.get("examples")
    named = [object_of(each).get("value") for each in object_of(listed).values()]
    found = (described.get("example"), described.get("x-example"), *list_of(listed), *named)
    return next((each for each in found if each is not None), None)


def find_local_time(merged: JsonObject) -> tuple[str, str] | None:
    """The pattern and example of a time whose own example has no offset."""
    for form in _LOCAL_TIMES.get(text_of(merged.get("format")), ()):
        example = text_of(find_example(merged) or merged.get("default"))
        if re.fullmatch(form, example):
            return f"^{form}$", example
    return None


def is_file(merged: JsonObject) -> bool:
    is_binary = merged.get("format") == "binary" or merged.get("type") == "file"
    return is_binary or merged.get("contentMediaType") == "application/octet-stream"


def list_choices(merged: JsonObject) -> list[Json]:
    return [merged["const"]] if "const" in merged else list_of(merged.get("enum"))


def fit_values(values: list[Json], types: list[str]) -> list[Json]:
    """The values that are of these types, or can be spelled as one. YAML often drops quotes."""
    fitted = []
    for value in values:
        if len(text_of(value)) > _LONGEST_VALUE or type(value) not in SCALAR_TYPES:
            continue
        if not _is_of(value, types):
            value = text_of(value) if "string" in types else _read_json(value)
        if _is_of(value, types):
            fitted.append(value)
    return list({repr(value): value for value in fitted}.values())


def read_limits(merged: JsonObject, types: list[str]) -> JsonObject:
    limits: JsonObject = {}
    for name in types:
        for key in _COUNTS.get(name, ()):
            if (count := _read_number(merged.get(key))) and 0 < count < 2**31:
                limits[key] = int(count)
    if "string" in types and merged.get("format") in _FORMATS:
        limits["format"] = merged["format"]
    if "integer" in types or "number" in types:
        for key, exclusive in _BOUNDS.items():
            # Before 3.1, the exclusive keyword is a switch on the other.
            if (bound := _read_number(merged.get(key))) is not None:
                limits[exclusive if is_on(merged.get(exclusive)) else key] = bound
            if (bound := _read_number(merged.get(exclusive))) is not None:
                limits[exclusive] = bound
    return limits


def has_unreadable_limit(merged: JsonObject) -> bool:
    written = (merged[key] for key in _LIMITS if isinstance(merged.get(key), str))
    return any(_read_number(w) is None and w.lower() not in ("true", "false") for w in written)


@lru_cache(maxsize=1024)
def can_check(pattern: str) -> bool:
    # `/…/i` is JavaScript's notation, and as a pattern would refuse every value.
    return can_run_pattern(pattern) and not pattern.startswith("/^")


def _is_of(value: Json, types: list[str]) -> bool:
    return SCALAR_TYPES.get(type(value)) in types or (type(value) is int and "number" in types)


def _read_number(value: Json) -> int | float | None:
    """A number, even if it is written as text."""
    number = _read_json(value.strip().removeprefix("+")) if isinstance(value, str) else value
    is_number = type(number) is int or (type(number) is float and math.isfinite(number))
    return number if is_number else None


def _read_json(value: Json) -> Json:
    try:
        return parse_json(text_of(value))
    except Invalid:
        return None
