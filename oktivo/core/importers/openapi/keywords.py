"""The keywords of one OpenAPI schema that a tool keeps, spelled as JSON Schema 2020-12."""

from functools import lru_cache

from oktivo.core.errors import Invalid
from oktivo.core.importers.openapi.document import list_of, text_of
from oktivo.core.importers.openapi.references import is_object
from oktivo.core.jsonvalue import Json, JsonObject, parse_json
from oktivo.core.schema import SCALAR_TYPES, can_run_pattern

_TYPE_NAMES = (*SCALAR_TYPES.values(), "array", "object")
_ALIASES = {"int": "integer", "long": "integer", "float": "number", "bool": "boolean"}
_FORMATS = ("date", "date-time", "time", "duration", "email", "uri", "uuid", "ipv4", "ipv6")
_COUNTS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
_LONGEST_VALUE = 500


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
    return True in (merged.get("nullable"), merged.get("x-nullable")) or "null" in declared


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
            if type(merged.get(key)) is int and 0 < merged[key] < 2**31:
                limits[key] = merged[key]
    if "string" in types and merged.get("format") in _FORMATS:
        limits["format"] = merged["format"]
    if "integer" in types or "number" in types:
        for key, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            # Before 3.1, the exclusive keyword is a switch on the other.
            if type(merged.get(key)) in (int, float):
                limits[exclusive if merged.get(exclusive) is True else key] = merged[key]
            if type(merged.get(exclusive)) in (int, float):
                limits[exclusive] = merged[exclusive]
    return limits


@lru_cache(maxsize=1024)
def can_check(pattern: str) -> bool:
    # `/…/i` is JavaScript's notation, and as a pattern would refuse every value.
    return can_run_pattern(pattern) and not pattern.startswith("/^")


def _is_of(value: Json, types: list[str]) -> bool:
    return SCALAR_TYPES.get(type(value)) in types or (type(value) is int and "number" in types)


def _read_json(value: Json) -> Json:
    try:
        return parse_json(text_of(value))
    except Invalid:
        return None
