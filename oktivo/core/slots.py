"""What a parameter schema says about each position in the arguments, across its branches."""

import re
from functools import cached_property

import jsonschema_rs

from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text
from oktivo.core.schema import branches_of, compile_schema, follow_ref, listed_types, types_of
from oktivo.core.speech import TYPES

_SCALAR_KEYWORDS = ("type", "enum", "const", "format", "pattern", "minLength", "maxLength")
# Only between words: the signs in `-1` and `A-` have a meaning.
_WORD_GAP = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W\d_])")


class Slot:
    """All that the schema says about one position in the arguments."""

    def __init__(self, schemas: list[Json], root: JsonObject) -> None:
        self._root = root
        self._own = [schema for schema in schemas if isinstance(schema, dict)]
        found: dict[int, JsonObject] = {}
        waiting = self._own.copy()
        while waiting:
            schema = waiting.pop()
            if id(schema) not in found:
                found[id(schema)] = schema
                waiting += reversed(branches_of(schema, root))
        self.schemas = list(found.values())
        # By any branch.
        self.required = {name for schema in self.schemas for name in schema.get("required", ())}
        self.types = {
            name for schema in self.schemas for name in types_of(schema) or listed_types(schema)
        }
        # A stored schema, or an MCP server's, may have an x-type of someone else's.
        self.speech_type = next(
            (x for x in map(as_text, self.values_of("x-type")) if x in TYPES), ""
        )
        # Values of these types need no tidying, and most arguments are such.
        self.plain_types = {bool, int, str} if "string" in self.types else {bool, int}
        if self.speech_type:
            self.plain_types = set()

    # Lazy, because a schema may refer to itself.
    @cached_property
    def properties(self) -> dict[str, "Slot"]:
        declared: dict[str, list[Json]] = {}
        for schema in self.schemas:
            for name, child in schema.get("properties", {}).items():
                declared.setdefault(name, []).append(child)
        return {name: Slot(schemas, self._root) for name, schemas in declared.items()}

    @cached_property
    def others(self) -> "Slot":
        return Slot(self.values_of("additionalProperties"), self._root)

    @cached_property
    def items(self) -> "Slot":
        return Slot(self.values_of("items"), self._root)

    @cached_property
    def has_irregular_children(self) -> bool:
        """Whether `items` and `others` may describe only some of the children."""
        return bool(self.values_of("prefixItems") or self.values_of("patternProperties"))

    @cached_property
    def when(self) -> str:
        return next((each for each in self.values_of("x-when") if each in ("future", "past")), "")

    @cached_property
    def is_instant(self) -> bool:
        return self.speech_type == "datetime" or "date-time" in self.values_of("format")

    @cached_property
    def has_rival_readings(self) -> bool:
        """Whether one alternative is typed, and another is typed otherwise or not at all."""
        inner = [each for each in self.schemas if "x-type" not in each]
        rivals = self._own + [
            b for each in inner for group in _alternatives_of(each) for b in group
        ]
        slots = [Slot([each], self._root) for each in rivals]
        return len({(each.speech_type, each.when) for each in slots if each.types != {"null"}}) > 1

    @cached_property
    def always_required(self) -> list[str]:
        """The names that are required whichever branch an object takes."""
        return sorted(_required_by_all(self._own, self._root))

    @cached_property
    def default(self) -> Json:
        """None, unless the branches agree on one."""
        defaults = {json_text(value): value for value in self.values_of("default")}
        return defaults.popitem()[1] if len(defaults) == 1 else None

    @cached_property
    def choices(self) -> list[Json]:
        listed = [value for enum in self.values_of("enum") for value in enum]
        return [value for value in listed + self.values_of("const") if value is not None]

    def choices_like(self, value: Json) -> set[str]:
        """The listed texts that differ from this only in case and spacing."""
        return self._choices_by_spelling.get(_fold(as_text(value)), set())

    def may_take(self, scalar: Json) -> bool:
        """False only if no branch takes it."""
        return not self._own or self._scalar_validator.is_valid(scalar)

    def values_of(self, keyword: str) -> list[Json]:
        return [schema[keyword] for schema in self.schemas if keyword in schema]

    def child(self, step: str | int) -> "Slot":
        return self.items if isinstance(step, int) else self.properties.get(step) or self.others

    @cached_property
    def _choices_by_spelling(self) -> dict[str, set[str]]:
        spellings: dict[str, set[str]] = {}
        for choice in self.choices:
            if isinstance(choice, str):
                spellings.setdefault(_fold(choice), set()).add(choice)
        return spellings

    @cached_property
    def _scalar_validator(self) -> jsonschema_rs.Draft202012Validator:
        return compile_schema({"anyOf": [_scalar_rules(each, self._root) for each in self._own]})


def _fold(text: str) -> str:
    return _WORD_GAP.sub(" ", text.strip().casefold())


def _parts_of(schema: JsonObject, root: JsonObject) -> list[Json]:
    referred = [follow_ref(root, schema["$ref"])] if "$ref" in schema else []
    return [*schema.get("allOf", ()), *referred]


def _alternatives_of(schema: JsonObject) -> list[list[Json]]:
    return [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]


def _scalar_rules(schema: Json, root: JsonObject) -> Json:
    """The schema's rules for a scalar, with references filled in so that it compiles alone."""
    if not isinstance(schema, dict):
        return schema
    own = {keyword: schema[keyword] for keyword in _SCALAR_KEYWORDS if keyword in schema}
    parts = [_scalar_rules(part, root) for part in _parts_of(schema, root)]
    for branches in _alternatives_of(schema):
        parts.append({"anyOf": [_scalar_rules(branch, root) for branch in branches]})
    return {"allOf": [own, *parts]}


def _required_by_all(alternatives: list[Json], root: JsonObject) -> set[str]:
    each: list[set[str]] = []
    for schema in alternatives:
        if not isinstance(schema, dict):
            each.append(set())
        elif "object" in (types_of(schema) or ["object"]):
            groups = [[part] for part in _parts_of(schema, root)] + _alternatives_of(schema)
            inherited = [_required_by_all(group, root) for group in groups]
            each.append(set(schema.get("required", ())).union(*inherited))
    return set.intersection(*each) if each else set()
