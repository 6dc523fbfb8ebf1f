"""A schema with one type for each value and no branches, for those who take nothing richer."""

from dataclasses import dataclass

from oktivo.core.formats.roots import plain_root
from oktivo.core.formats.schemas import declared_types, inline_refs, keep_keywords, merge
from oktivo.core.jsonvalue import Json, JsonObject

_STRUCTURE = frozenset({"type", "items", "properties", "required", "description", "title"})


@dataclass(frozen=True, slots=True)
class SchemaDialect:
    """What a provider accepts beside types, properties, items and enums of strings."""

    keywords: frozenset[str]
    formats: frozenset[str]
    # If not, such an object is asked for as JSON text, which the argument check reads back.
    takes_free_form_objects: bool


def simple_schema(root: JsonObject, dialect: SchemaDialect) -> JsonObject:
    plain = inline_refs(plain_root(root))
    return {"type": "object", **_simplify_properties(plain, dialect)}


def _simplify(written: Json, dialect: SchemaDialect) -> JsonObject:
    schema = _flatten(written)
    declared = declared_types(schema)
    schema["type"] = next((name for name in declared if name != "null"), "string")
    if "null" in declared:
        schema["nullable"] = True
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema:
        schema["enum"] = [value for value in schema["enum"] if value is not None]
    # Gemini, which may also be the model behind a platform, refuses "" in an enum.
    listed = schema.get("enum")
    takes_enum = listed and all(value and isinstance(value, str) for value in listed)
    accepted = _STRUCTURE | dialect.keywords | ({"enum"} if takes_enum else set())
    schema = keep_keywords(schema, accepted, dialect.formats)
    items, members = schema.pop("items", None), _simplify_properties(schema, dialect)
    schema = {key: value for key, value in schema.items() if key not in ("properties", "required")}
    if schema["type"] == "array":
        return {**schema, "items": _simplify(items, dialect)}
    if schema["type"] != "object":
        return schema
    if members["properties"] or dialect.takes_free_form_objects:
        return {**schema, **members}
    description = f"{schema.get('description', '')} (a JSON object, written as text)".lstrip()
    return {**schema, "type": "string", "description": description}


def _simplify_properties(schema: JsonObject, dialect: SchemaDialect) -> JsonObject:
    """Gemini refuses a required name that isn't among the properties beside it."""
    written = schema.get("properties", {})
    return {
        "properties": {name: _simplify(child, dialect) for name, child in written.items()},
        "required": [name for name in schema.get("required", ()) if name in written],
    }


def _flatten(written: Json) -> JsonObject:
    """Removes a schema's branches. Of alternatives, it keeps those of the first one's type."""
    schema = dict(written) if isinstance(written, dict) else {}
    for part in schema.pop("allOf", ()):
        schema = merge(_flatten(part), schema)
    branches = [_flatten(each) for each in (*schema.pop("anyOf", ()), *schema.pop("oneOf", ()))]
    choices = [branch for branch in branches if declared_types(branch) != ["null"]]
    if len(choices) < len(branches):
        schema["nullable"] = True
    alike = [each for each in choices if declared_types(each) == declared_types(choices[0])]
    return merge(_widen(alike), schema) if alike else schema


def _widen(choices: list[JsonObject]) -> JsonObject:
    """What the choices agree on, with the properties and listed values of them all."""
    first = choices[0]
    shared = {
        key: value for key, value in first.items() if all(c.get(key) == value for c in choices)
    }
    listed = [[each["const"]] if "const" in each else each.get("enum") for each in choices]
    if all(listed):
        shared["enum"] = [value for values in listed for value in values or ()]
    named: dict[str, list[JsonObject]] = {}
    for choice in choices:
        for name, child in choice.get("properties", {}).items():
            named.setdefault(name, []).append(child)
    if named:
        shared["properties"] = {name: {"anyOf": found} for name, found in named.items()}
    if items := [choice["items"] for choice in choices if "items" in choice]:
        shared["items"] = {"anyOf": items}
    return {**shared, "type": declared_types(first)}
