"""Simplifies schemas for providers. Arguments are still checked against the whole schema."""

from collections.abc import Callable, Collection

from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.schema import BRANCHES, follow_ref, listed_types, types_of

COMMON_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)

# A model can follow these in prose, where a provider has no keyword for them.
_WORTH_SAYING = frozenset(
    {"enum", "const", "default", "format", "examples", "minLength", "maxLength", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minItems", "maxItems", "uniqueItems"}
)
_ONE_SCHEMA = ("items", "additionalProperties", "contains", "not", "if", "then", "else")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# References that fan out would otherwise be written out an exponential number of times.
_MAX_INLINED_BYTES = 200_000
_MAX_INLINED_DEPTH = 40


def declared_types(schema: JsonObject) -> list[str]:
    """A schema's `type`, or else the type that its other keywords imply."""
    return types_of(schema) or (["object"] if "properties" in schema else listed_types(schema))


def keep_keywords(
    schema: JsonObject, accepted: Collection[str], formats: Collection[str]
) -> JsonObject:
    """Only the accepted keywords. The constraints among the others move into the description."""
    kept = {
        keyword: value
        for keyword, value in schema.items()
        if keyword in accepted and (keyword != "format" or value in formats)
    }
    if moved := [keyword for keyword in schema if keyword in _WORTH_SAYING and keyword not in kept]:
        said = ", ".join(f"{keyword}: {json_text(schema[keyword])}" for keyword in moved)
        kept["description"] = f"{schema.get('description', '')} ({said})".lstrip()
    return kept


def map_children(schema: JsonObject, convert: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """A copy in which each schema directly inside this one has been converted."""

    def each(child: Json) -> Json:
        return convert(child) if isinstance(child, dict) else child

    mapped = dict(schema)
    for keyword, value in schema.items():
        if keyword in _ONE_SCHEMA:
            mapped[keyword] = each(value)
        elif keyword in _NAMED_SCHEMAS:
            mapped[keyword] = {name: each(child) for name, child in value.items()}
        elif keyword in (*BRANCHES, "prefixItems"):
            mapped[keyword] = [each(child) for child in value]
    return mapped


def inline_refs(root: JsonObject) -> JsonObject:
    """The schema with no `$ref`. Where one loops or grows too large, only its type is left."""
    room = _MAX_INLINED_BYTES

    def inline(schema: JsonObject, inside: frozenset[str], depth: int) -> JsonObject:
        nonlocal room
        while ref := schema.get("$ref"):
            target = follow_ref(root, ref)
            target = target if isinstance(target, dict) else {}
            if ref in inside or room < 0 or depth > _MAX_INLINED_DEPTH:
                target = {key: target[key] for key in ("type", "description") if key in target}
            room -= len(json_text(target))
            inside |= {ref}
            schema = merge(target, {key: value for key, value in schema.items() if key != "$ref"})
        own = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
        return map_children(own, lambda child: inline(child, inside, depth + 1))

    return inline(root, frozenset("#"), 0)


def merge(under: JsonObject, over: JsonObject) -> JsonObject:
    """Merges two schemas that describe the same value."""
    merged = {**under, **over}
    if "properties" in merged:
        merged["properties"] = {**under.get("properties", {}), **over.get("properties", {})}
    if "required" in merged:
        merged["required"] = [*dict.fromkeys(under.get("required", []) + over.get("required", []))]
    return merged
