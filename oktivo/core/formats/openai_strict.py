"""A schema in OpenAI's strict form: every object closed, and an option required but nullable."""

import re
from collections import Counter

from oktivo.core.formats.schemas import COMMON_FORMATS, declared_types, keep_keywords
from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.schema import BRANCHES
from oktivo.core.spec import ToolSpec

_DEFINITIONS = ("$defs", "definitions")
_ACCEPTED = frozenset(
    {"type", "description", "title", "enum", "const", "pattern", "format", "$ref", "anyOf"}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", *_DEFINITIONS}
)
_REFUSED = (
    *("allOf", "not", "if", "dependentRequired", "dependentSchemas"),
    *("patternProperties", "prefixItems"),
)
_WHOLE_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_REFUSED_IN_LITERALS = re.compile(r'["\r\n]')
_MAX_DEPTH = 10
_MAX_COUNTS = {"properties": 5000, "enum values": 1000, "characters of names and values": 120_000}


class NotStrict(Exception):
    """The message names the part of the schema that strict mode can't express."""


def strict_schema(spec: ToolSpec) -> JsonObject:
    root = spec.parameter_schema
    if any(keyword in root for keyword in (*BRANCHES, "$ref", "enum", "const")):
        raise NotStrict("alternatives at the root")
    for name in spec.send_null:
        # The null that stands for "left out" would be sent, and erase the stored value.
        if name in spec.parameters and name not in root.get("required", ()):
            raise NotStrict(f"to leave out {name}, whose null is sent (sendNull)")
    counts: Counter[str] = Counter()
    schema = _convert(root, "the root", 1, counts)
    for what, most in _MAX_COUNTS.items():
        if counts[what] > most:
            raise NotStrict(f"more than {most} {what}")
    return schema


def _convert(written: Json, place: str, depth: int, counts: Counter[str]) -> JsonObject:
    _check(written, place, depth)
    schema = dict(written)
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "$ref" in schema and len(schema) > 1:
        # Nothing may stand beside a reference.
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    if "anyOf" not in schema and (types := declared_types(schema)):
        schema["type"] = types[0] if len(types) == 1 else types
    schema = keep_keywords(schema, _ACCEPTED, COMMON_FORMATS)
    _count(schema, place, counts)

    if "anyOf" in schema:
        schema["anyOf"] = [_convert(branch, place, depth, counts) for branch in schema["anyOf"]]
    if "items" in schema:
        schema["items"] = _convert(schema["items"], place, depth + 1, counts)
    for keyword in schema.keys() & _DEFINITIONS:
        defined = schema[keyword].items()
        schema[keyword] = {name: _convert(child, name, 1, counts) for name, child in defined}
    if "object" in declared_types(schema):
        properties, required = {}, set(schema.get("required", ()))
        for name, child in schema.get("properties", {}).items():
            converted = _convert(child, name, depth + 1, counts)
            properties[name] = converted if name in required else _nullable(converted)
        schema.update(properties=properties, required=[*properties], additionalProperties=False)
    return schema


def _check(schema: Json, place: str, depth: int) -> None:
    if not isinstance(schema, dict):
        raise NotStrict(f"a value of any type ({place})")
    for keyword in _REFUSED:
        if keyword in schema:
            raise NotStrict(f"{keyword} ({place})")
    # Strict mode compiles values and property names alike into the literals of a grammar.
    literals = (*schema.get("enum", ()), schema.get("const"), *schema.get("properties", ()))
    if any(_REFUSED_IN_LITERALS.search(as_text(literal)) for literal in literals):
        raise NotStrict(f"a quotation mark or a line break in a choice or a name ({place})")
    types, choices = declared_types(schema), schema.keys() & {"anyOf", "oneOf", "$ref"}
    if not types and not choices:
        raise NotStrict(f"a value of any type ({place})")
    if len(choices) + ("object" in types) > 1:
        raise NotStrict(f"alternatives beside an object's own properties ({place})")
    if "object" in types and schema.get("additionalProperties") is not False:
        raise NotStrict(f"an object with free-form keys ({place})")
    if not _WHOLE_DEFINITION.fullmatch(schema.get("$ref", "#")):
        raise NotStrict(f"a $ref to anything but a whole definition ({place})")
    if "object" in types and depth > _MAX_DEPTH:
        raise NotStrict(f"more than {_MAX_DEPTH} levels of nesting ({place})")


def _count(schema: JsonObject, place: str, counts: Counter[str]) -> None:
    names, values = schema.get("properties", {}), schema.get("enum", ())
    value_characters = sum(len(as_text(value)) for value in values)
    if len(values) > 250 and value_characters > 15_000:
        raise NotStrict(f"an enum of over 250 values and 15,000 characters ({place})")
    counts["properties"] += len(names)
    counts["enum values"] += len(values)
    counts["characters of names and values"] += sum(map(len, names)) + value_characters


def _nullable(schema: JsonObject) -> JsonObject:
    null = {"type": "null"}
    if "$ref" in schema or "const" in schema or {"anyOf", "type"} <= schema.keys():
        return {"anyOf": [schema, null]}
    if "anyOf" in schema:
        return schema if null in schema["anyOf"] else {**schema, "anyOf": [*schema["anyOf"], null]}
    widened = {**schema, "type": list(dict.fromkeys([*declared_types(schema), "null"]))}
    if None not in schema.get("enum", [None]):
        widened["enum"] = [*schema["enum"], None]
    return widened
