"""Turns a literal value of a tool's request into a typed parameter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from oktivo.core.credential_detection import names_a_credential
from oktivo.core.errors import Invalid
from oktivo.core.importers.names import Names, snake_case
from oktivo.core.importers.spans import ValueSpan, find_body_spans, find_url_spans
from oktivo.core.importers.speech_types import type_of_sample
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text, parse_json
from oktivo.core.kinds import traits_of
from oktivo.core.placeholders import PLACEHOLDER, list_names
from oktivo.core.schema import SCALAR_TYPES, compile_schema
from oktivo.core.spec import implied_defaults

_FORMATS = {name: compile_schema({"format": name}) for name in ("date", "date-time")}
# Only text that is sent back exactly as written becomes typed: not 007, nor 1.50.
_TYPED_TEXT = re.compile(r"true|false|0|-?[1-9][0-9]{0,8}|-?(0|[1-9][0-9]{0,5})\.[0-9]{0,8}[1-9]")
_DIGITS_AS_TEXT = re.compile(
    r"(^|_)(zip|zipcode|postal|postcode|phone|code|pin|version)(_|$)"
    r"|(^|_)(ids?|uid|no|nr|number|ref|reference|sku|account|order|invoice|ticket)(_[0-9]+)?$"
    r"|(user|order|customer|client|account|product|item|patient)id$"
)
# An agent server written in JavaScript would round a whole number of this length.
_LONG_NUMBER = re.compile(r"[0-9]{16,}")
_STAND_IN = re.compile(r"[:$<{]\{?([A-Za-z_][\w-]*)[>}]?")
_API_PREFIX = re.compile(r"(?i)api|rest|v[0-9][0-9.]*")


@dataclass(frozen=True, slots=True)
class Sample:
    place: str
    label: str
    name: str
    value: Json


def sample_values(tool: JsonObject) -> list[Sample]:
    """The literal values that could become parameters, in the order of the request."""
    return [sample for sample, _ in _find_samples(tool)]


def parameterize(tool: JsonObject, place: str) -> tuple[JsonObject, str, Json]:
    """The tool with a required parameter at `place`, its name, and the value that was there."""
    found = next((pair for pair in _find_samples(tool) if pair[0].place == place), None)
    if not found:
        raise Invalid.about("place", "There is no sample value at this place")
    sample, span = found
    rules = _describe(sample)
    speech_type, filters = type_of_sample(sample.name, sample.value)
    if speech_type:
        rules["x-type"] = speech_type
    written: Json = span.write(sample.name + filters)
    if span.field == "query":
        rows = tool["query"]
        written = [*rows[: span.start], {**rows[span.start], "value": written}, *rows[span.end :]]
    else:
        written = tool[span.field][: span.start] + written + tool[span.field][span.end :]
    schema = _read_schema(tool)
    schema = {
        "type": "object",
        **schema,
        "properties": {**schema.get("properties", {}), sample.name: rules},
        "required": [*schema.get("required", ()), sample.name],
    }
    return {**tool, span.field: written, "parameterSchema": schema}, sample.name, sample.value


def _read_schema(tool: JsonObject) -> JsonObject:
    schema = tool.get("parameterSchema") or {}
    schema = parse_json(schema) if isinstance(schema, str) else schema
    if not isinstance(schema, dict):
        raise Invalid.about("parameterSchema", "Input should be an object")
    return schema


def _find_samples(tool: JsonObject) -> Iterator[tuple[Sample, ValueSpan]]:
    tool = {**implied_defaults(tool), **tool}
    # A parameter named like a variable in use would take its place.
    in_use = [name.partition(".")[0] for name in list_names(json_text(tool))]
    declared = [*_read_schema(tool).get("properties", ()), *(tool.get("fixedParams") or ())]
    taken = Names(["now", *in_use, *declared])
    free_names: dict[str, str] = {}
    for span in _find_spans(tool):
        is_segment = span.label.startswith("Path")
        if _API_PREFIX.fullmatch(span.value) if is_segment else names_a_credential(span.key):
            continue
        name = _name_segment(span) if is_segment else snake_case(span.key, "value")
        if name not in free_names:
            free_names[name] = taken.claim(name)
        # Path values stay text, since the next id may have a letter or a leading zero.
        value = span.value if span.is_json or is_segment else _read_text(name, span.value)
        if span.is_json and _LONG_NUMBER.fullmatch(
            written := tool[span.field][span.start : span.end]
        ):
            value = written
        yield Sample(span.place, span.label, free_names[name], value), span


def _find_spans(tool: JsonObject) -> Iterator[ValueSpan]:
    yield from find_url_spans(tool)
    for index, row in enumerate(tool.get("query") or ()):
        key, value = row.get("key", ""), as_text(row.get("value", ""))
        if row.get("enabled", True) and not PLACEHOLDER.search(value):
            yield ValueSpan(
                f"query:{index}", f"Query: {key}", key, value, "query", index, index + 1
            )
    if traits_of(tool.get("kind")).has_own_body:
        yield from find_body_spans(tool)


def _name_segment(span: ValueSpan) -> str:
    if stand_in := _STAND_IN.fullmatch(span.value):
        return snake_case(stand_in[1], "value")
    if not re.fullmatch(r"[A-Za-z_-]+", span.key) or _API_PREFIX.fullmatch(span.key):
        return "path_value"
    noun = re.sub(r"(?<![su])s$", "", re.sub(r"ies$", "y", span.key))
    return snake_case(f"{noun} id" if re.search(r"[0-9_]", span.value) else noun, "value")


def _read_text(name: str, text: str) -> Json:
    is_code = text not in ("true", "false") and _DIGITS_AS_TEXT.search(name)
    if _TYPED_TEXT.fullmatch(text) and not is_code:
        value = parse_json(text)
        return value if as_text(value) == text else text
    return text


def _describe(sample: Sample) -> JsonObject:
    value, words = sample.value, sample.name.replace("_", " ").capitalize()
    example = json_text(value)
    schema = {"description": f"{words}, such as {example}" if 2 < len(example) <= 60 else words}
    if isinstance(value, list):
        types = sorted({SCALAR_TYPES.get(type(item), "null") for item in value}) or ["string"]
        return {"type": "array", "items": {"type": types if types[1:] else types[0]}, **schema}
    for name, validator in _FORMATS.items():
        if isinstance(value, str) and validator.is_valid(value):
            schema["format"] = name
    return {"type": SCALAR_TYPES[type(value)], **schema}
