"""Converts OpenAPI schemas to self-contained, bounded parameters, and reports what was cut."""

from oktivo.core.importers.openapi import keywords
from oktivo.core.importers.openapi.document import (
    Unimportable,
    list_of,
    object_of,
    prose_of,
    text_of,
)
from oktivo.core.importers.openapi.references import BROKEN, Merger, required_of, variants_of
from oktivo.core.importers.speech_types import type_of_schema
from oktivo.core.jsonvalue import Json, JsonObject

_DEEPEST = 5
_MOST_SCHEMAS = 600
_MOST_CHOICES = 300
_LONGEST_DESCRIPTION = 400
_LONGEST_PATTERN = 500
_CUTS = {
    "cycle": "Cut where the schema refers to itself, so any value is accepted at",
    "depth": "Cut to keep the tool small, so any value is accepted at",
    "choices": f"Left out a list of over {_MOST_CHOICES} allowed values at",
    "pattern": "Left out a pattern that can't be checked in linear time at",
    "limit": "Left out a limit that isn't a number at",
}
_PLACES_SHOWN = 8


class _TooBig(Exception):
    pass


def convert_schemas(merger: Merger, schemas: JsonObject) -> tuple[JsonObject, list[str]]:
    """Returns each parameter's schema, as deep as fits in one tool, and a warning for each cut."""
    for depth in range(_DEEPEST, -1, -1):
        writer = _SchemaWriter(merger, depth)
        try:
            converted = {name: writer.write(each, name, 0, ()) for name, each in schemas.items()}
        except _TooBig:
            continue
        return converted, [_explain(cut, list(places)) for cut, places in writer.cuts.items()]
    raise Unimportable(f"It has over {_MOST_SCHEMAS} parameters and alternatives")


def list_fields(merger: Merger, merged: JsonObject) -> list[tuple[str, Json, bool]]:
    """Each field that a request may set: its name, its schema and whether it is required."""
    required, properties = set(required_of(merged)), object_of(merged.get("properties"))
    if len(properties) > _MOST_SCHEMAS:
        return []
    example = object_of(keywords.find_example(merged))
    return [
        (
            name,
            with_example(merger, child, example.get(name)),
            name in required or object_of(child).get("required") is True,
        )
        for name, child in properties.items()
        if not keywords.is_on(merger.merge(child).get("readOnly"))
    ]


def with_example(merger: Merger, schema: Json, example: Json) -> Json:
    """The schema with this example, unless it has its own."""
    if example is None or keywords.find_example(merged := merger.merge(schema)) is not None:
        return schema
    return {**merged, "example": example}


def other_fields_of(merged: JsonObject) -> Json:
    """The schema of the keys that an object allows besides its named ones, or None."""
    others = merged.get("additionalProperties")
    return others if isinstance(others, dict) else {} if keywords.is_on(others) else None


class _SchemaWriter:
    def __init__(self, merger: Merger, deepest: int) -> None:
        self._merger, self._deepest = merger, deepest
        self._room = _MOST_SCHEMAS
        self._unions_above = 0
        self.cuts: dict[str, dict[str, None]] = {}

    def write(self, schema: Json, place: str, depth: int, above: tuple[int, ...]) -> JsonObject:
        """`above` identifies the schemas on the way here: meeting one again is a cycle."""
        self._room -= 1
        if self._room < 0:
            raise _TooBig
        merged = self._merger.merge(schema)
        if BROKEN in merged:
            self._cut(f"{merged[BROKEN]}, so its rules are missing at", place)
        inside = merged.get("properties") or variants_of(merged) or merged.get("items")
        if inside and id(inside) in above:
            written = self._leave_open(merged, "cycle", place)
        elif inside and len(above) > 3 * self._deepest + 1:
            written = self._leave_open(merged, "depth", place)
        elif variants_of(merged) and not merged.get("properties"):
            written = self._write_variants(merged, place, depth, (*above, id(inside)))
        else:
            folded = self._merger.fold(merged) or merged
            written = self._write_typed(folded, place, depth, (*above, id(inside)))
        about = prose_of(merged.get("description"), _LONGEST_DESCRIPTION)
        if form := written.get("description"):
            about = form if about in ("", form) else f"{about.rstrip('.')}. {form}"
        written = {**written, "description": about} if about else written
        # One alternative's type would be applied to the values of the others.
        if "type" in written and not self._unions_above:
            name, example = place.rpartition(".")[2], keywords.find_example(merged)
            if speech_type := type_of_schema(name, written, example):
                written = {**written, "x-type": speech_type}
        return written

    def _write_variants(
        self, merged: JsonObject, place: str, depth: int, above: tuple[int, ...]
    ) -> JsonObject:
        shared: JsonObject = {key: merged[key] for key in ("type", "items") if key in merged}
        variants: JsonObject = {}
        is_union = sum(object_of(each).get("type") != "null" for each in variants_of(merged)) > 1
        self._unions_above += is_union
        for variant in variants_of(merged):
            whole = {**shared, **self._merger.merge(variant)}
            written = self.write(whole, place, depth, above)
            variants[repr(written)] = written
        self._unions_above -= is_union
        if keywords.is_nullable(merged):
            variants["null"] = {"type": "null"}
        # Never `oneOf`: once cut, variants overlap, and a right value would match two.
        distinct: list[JsonObject] = list(variants.values())
        return {"anyOf": distinct} if distinct[1:] else distinct[0]

    def _write_typed(
        self, merged: JsonObject, place: str, depth: int, above: tuple[int, ...]
    ) -> JsonObject:
        types = keywords.read_types(merged)
        if merged.get("type") == "null":
            return {"type": "null"}
        written = _any_value_of(merged) | keywords.read_limits(merged, types)
        if keywords.has_unreadable_limit(merged):
            self._cut("limit", place)
        if "string" in types and (local := keywords.find_local_time(merged)):
            del written["format"]
            written["pattern"], example = local
            written["description"] = f"With no time zone or offset, such as {example}"
        choices = keywords.list_choices(merged)
        if len(choices) > _MOST_CHOICES:
            self._cut("choices", place)
        elif choices := keywords.fit_values(choices, types):
            self._merger.steps += len(choices)
            written["enum"] = [*choices, None] if keywords.is_nullable(merged) else choices
        for default in keywords.fit_values([merged.get("default")], types):
            written["default"] = default
        if "string" in types and (pattern := text_of(merged.get("pattern"))):
            if len(pattern) <= _LONGEST_PATTERN and keywords.can_check(pattern):
                written["pattern"] = pattern
            else:
                self._cut("pattern", place)
        if "array" in types and merged.get("items"):
            first = next(iter(list_of(keywords.find_example(merged))), None)
            items = with_example(self._merger, merged["items"], first)
            written["items"] = self.write(items, f"{place}[]", depth, above)
        if "object" in types:
            written |= self._write_fields(merged, place, depth + 1, above)
        return written

    def _write_fields(
        self, merged: JsonObject, place: str, depth: int, above: tuple[int, ...]
    ) -> JsonObject:
        others, count = other_fields_of(merged), len(object_of(merged.get("properties")))
        if (count or object_of(others)) and (depth > self._deepest or count > _MOST_SCHEMAS):
            self._cut("depth", place)
            return {}
        written: JsonObject = {}
        if fields := list_fields(self._merger, merged):
            written["properties"] = {
                name: self.write(child, f"{place}.{name}", depth, above)
                for name, child, _ in fields
            }
            written["required"] = [name for name, _, is_required in fields if is_required]
        if object_of(others):
            written["additionalProperties"] = self.write(others, f"{place}.*", depth, above)
        elif fields and others is not None:
            written["additionalProperties"] = True
        return written

    def _leave_open(self, merged: JsonObject, cut: str, place: str) -> JsonObject:
        self._cut(cut, place)
        return _any_value_of(merged)

    def _cut(self, cut: str, place: str) -> None:
        self.cuts.setdefault(_CUTS.get(cut, cut), {})[place[:200]] = None


def _any_value_of(merged: JsonObject) -> JsonObject:
    types = keywords.read_types(merged) or ["string", "number", "boolean", "object", "array"]
    if keywords.is_nullable(merged):
        types.append("null")
    return {"type": types if types[1:] else types[0], **({"items": {}} if "array" in types else {})}


def _explain(cut: str, places: list[str]) -> str:
    more = len(places) - _PLACES_SHOWN
    return f"{cut} {', '.join(places[:_PLACES_SHOWN])}" + (f" and {more} more" if more > 0 else "")
