"""The rules for a tool's parameter schema: what is refused, repaired or warned of."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote

import jsonschema_rs
from pydantic_core import from_json

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, dump_json

PARAMETER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
BRANCHES = ("anyOf", "oneOf", "allOf")
SAYS_ITS_TYPE = ("type", "enum", "const", "$ref", *BRANCHES)
SCALAR_TYPES: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}

_TYPES = {**SCALAR_TYPES, list: "array", dict: "object", type(None): "null"}
_CONDITIONS = ("not", "if", "then", "else")
_SINGLE = ("items", "additionalProperties", "unevaluatedProperties", "contains", "propertyNames")
_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
# References that fan out take the validator exponential time.
_MAX_ALTERNATIVES = 1000
_PAUSE = "x-oktivo-pause"


@dataclass(frozen=True, slots=True)
class _Subschema:
    schema: Json
    path: tuple[str, ...] = ()
    is_property: bool = False
    # The schema describes only part of its value, so it may not list all the properties.
    is_partial: bool = False


class _Pause:
    """A keyword that takes any value. Running it lets another thread have the interpreter."""

    def __init__(self, *_: object) -> None:
        pass

    def validate(self, instance: Json) -> None:
        pass


def compile_schema(schema: JsonObject) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(
        schema,
        validate_formats=True,
        offline=True,
        keywords={_PAUSE: _Pause},
        mask="the value",
        pattern_options=jsonschema_rs.RegexOptions(),
    )


def with_opaque_alternatives(written: JsonObject) -> JsonObject:
    """A schema that takes the same values, and gives one error for an `anyOf` or `oneOf`.

    The validator otherwise builds every error of every branch. Here, the error is that of a `not`
    whose `$comment` is the keyword. It also pauses at each item and field, so that a long check
    doesn't hold the interpreter's lock.
    """
    # Not `deepcopy`, which would keep a part that is used twice as one.
    root: JsonObject = from_json(dump_json(written))
    schemas = [schema for _, schema in list_schemas(root)]
    targets = [(each, follow_ref(root, each["$ref"])) for each in schemas if "$ref" in each]
    for schema in schemas:
        repeated = [schema.get(keyword) for keyword in _SINGLE]
        for part in (*repeated, *schema.get("patternProperties", {}).values()):
            if isinstance(part, dict):
                part[_PAUSE] = True
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                # A branch for a list costs its length, even if it fails at the first item.
                schema[keyword] = [
                    {"allOf": [{_PAUSE: True}, each]} if _may_be_list(each) else each
                    for each in schema[keyword]
                ]
                # An `if` reports no errors, and still counts for `unevaluatedProperties`.
                opaque = {
                    "if": {keyword: schema.pop(keyword)},
                    "else": {"not": {"$comment": keyword}},
                }
                schema.setdefault("allOf", []).append(opaque)
    paths = {id(schema): path for path, schema in list_schemas(root)}
    for schema, target in targets:
        if (path := paths.get(id(target))) is not None:
            steps = (quote(step.replace("~", "~0").replace("/", "~1")) for step in path)
            schema["$ref"] = "/".join(["#", *steps])
    return root


def _may_be_list(schema: Json) -> bool:
    return isinstance(schema, dict) and ("items" in schema or "$ref" in schema)


def can_run_pattern(pattern: Json) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except (jsonschema_rs.ValidationError, ValueError):
        return False
    return True


def repair_schema(written: JsonObject, *, strict: bool = False) -> JsonObject:
    """The schema to store. Raises `Invalid`, naming the place."""
    schema = {"type": "object", "properties": {}, **copy.deepcopy(written)}
    # Every schema is read as draft 2020-12, and providers refuse these two keywords.
    schema.pop("$schema", None)
    schema.pop("$id", None)
    try:
        jsonschema_rs.meta.validate(schema)
        _check_refs(schema)
        _lift_into_root(schema)
        places = list(_walk(_Subschema(schema)))
        for place in places:
            _check(place, schema, strict)
        counted: dict[int, int] = {}
        for place in places:
            _count_alternatives(place.schema, schema, place.path, counted)
        _close_objects(places, schema)
        compile_schema(schema)
    except jsonschema_rs.ValidationError as error:
        problem = error.message[:300]
        if '"regex"' in problem:
            problem = (
                "This pattern can't be run in linear time. It may be malformed (escape a - inside "
                "[…]), use lookaround or a backreference, or repeat a Unicode class too often"
            )
        raise refuse_schema(tuple(map(str, error.instance_path)), problem) from None
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        raise refuse_schema((), f"This schema can't be used: {str(error)[:300]}") from None
    return schema


def undescribed_parameters(schema: JsonObject) -> list[str]:
    return [
        _name(place.path) for place in _walk(_Subschema(schema)) if _is_undescribed(place, schema)
    ]


def list_schemas(root: JsonObject) -> list[tuple[tuple[str, ...], JsonObject]]:
    """Every schema inside this one, with its path."""
    return [
        (each.path, each.schema)
        for each in _walk(_Subschema(root))
        if isinstance(each.schema, dict)
    ]


def follow_ref(root: JsonObject, ref: str) -> Json:
    """What a local `$ref` points at, or None."""
    if ref != "#" and not ref.startswith("#/"):
        return None
    target: Json = root
    for step in unquote(ref).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def branches_of(schema: JsonObject, root: JsonObject) -> list[JsonObject]:
    """The schemas that describe the same value as this one."""
    found = [branch for keyword in BRANCHES for branch in schema.get(keyword, ())]
    if "$ref" in schema:
        found.append(follow_ref(root, schema["$ref"]))
    return [branch for branch in found if isinstance(branch, dict)]


def types_of(schema: JsonObject) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else list(declared)


def listed_types(schema: JsonObject) -> list[str]:
    """The types of the values in a schema's `const` or `enum`."""
    listed = [schema["const"]] if "const" in schema else schema.get("enum", ())
    return list(dict.fromkeys(_TYPES[type(value)] for value in listed))


def _walk(place: _Subschema) -> Iterator[_Subschema]:
    yield place
    schema, path = place.schema, place.path
    if not isinstance(schema, dict):
        return
    in_condition = place.is_partial and any(step in _CONDITIONS for step in path)
    for keyword in _NAMED:
        for name, child in schema.get(keyword, {}).items():
            is_property = keyword == "properties" and not in_condition
            is_partial = in_condition or keyword == "dependentSchemas"
            yield from _walk(_Subschema(child, (*path, keyword, name), is_property, is_partial))
    for keyword in (*_SINGLE, *_CONDITIONS):
        if keyword in schema:
            is_partial = in_condition or keyword in (*_CONDITIONS, "contains")
            yield from _walk(_Subschema(schema[keyword], (*path, keyword), is_partial=is_partial))
    for keyword in (*BRANCHES, "prefixItems"):
        children = schema.get(keyword, ())
        shares = bool(schema.get("properties")) or not path or place.is_partial
        is_partial = shares or (keyword == "allOf" and len(children) > 1)
        for index, child in enumerate(children):
            yield from _walk(_Subschema(child, (*path, keyword, str(index)), is_partial=is_partial))


def _check_refs(root: JsonObject) -> None:
    """Refuses a `$ref` that points outside schema keywords, where no other check would look."""
    places = [place for place in _walk(_Subschema(root)) if isinstance(place.schema, dict)]
    known = {id(place.schema) for place in places}
    for place in places:
        if "$ref" in place.schema and id(follow_ref(root, place.schema["$ref"])) not in known:
            raise refuse_schema(
                place.path, "A $ref must point into this schema, such as #/$defs/address"
            )


def _lift_into_root(root: JsonObject) -> None:
    """Generators put parameters behind a `$ref` or an `allOf`, where no placeholder sees them."""
    _count_alternatives(root, root, (), {})
    lent, parts = [], [root]
    while parts:
        part = parts.pop(0)
        lent.append(part)
        parts += branches_of({key: part[key] for key in ("$ref", "allOf") if key in part}, root)
    if any(part.get("type", "object") != "object" for part in lent):
        raise refuse_schema((), 'The root must be an object: set "type" to "object"')
    rest = []
    for part in copy.deepcopy(lent[1:]):
        for name, schema in part.pop("properties", {}).items():
            known = root["properties"].setdefault(name, schema)
            root["properties"][name] = known if known == schema else {"allOf": [known, schema]}
        root["required"] = list(dict.fromkeys(root.get("required", []) + part.pop("required", [])))
        for keyword in ("title", "description", "type", "$ref", "allOf"):
            part.pop(keyword, None)
        rest += [part] if part.keys() & root.keys() - {"additionalProperties"} else []
        root.update({keyword: value for keyword, value in part.items() if keyword not in root})
    root.pop("$ref", None)
    root.pop("allOf", None)
    if rest:
        root["allOf"] = rest


def _check(place: _Subschema, root: JsonObject, strict: bool) -> None:
    schema, path = place.schema, place.path
    if place.is_property:
        if len(path) == 2 and not PARAMETER_NAME.fullmatch(path[1]):
            raise refuse_schema(
                path, "Use up to 64 letters, digits and underscores, and no digit first"
            )
        if not isinstance(schema, dict) or not any(key in schema for key in SAYS_ITS_TYPE):
            raise refuse_schema(path, 'Give this property a "type"')
    if not isinstance(schema, dict):
        return
    if "$dynamicRef" in schema or "$id" in schema:
        raise refuse_schema(path, "$id and $dynamicRef aren't supported: use a local $ref")
    if "array" in types_of(schema) and "items" not in schema:
        raise refuse_schema(path, 'An array needs "items"')
    if not place.is_partial and not _borrows_properties(schema, root):
        for name in schema.get("required", ()):
            if name not in schema.get("properties", {}):
                raise refuse_schema((*path, "required"), f'"{name}" is not one of the properties')
        if schema.get("additionalProperties", False) is False and not schema.get(
            "patternProperties"
        ):
            _check_dependencies(schema, path)
    if strict and _is_undescribed(place, root):
        raise refuse_schema(path, "A strict tool needs a description for every parameter")


def _check_dependencies(schema: JsonObject, path: tuple[str, ...]) -> None:
    """A property that needs one that doesn't exist could never be sent."""
    properties = schema.get("properties", {})
    for name, needed in schema.get("dependentRequired", {}).items():
        if name in properties and (gone := [each for each in needed if each not in properties]):
            raise refuse_schema(
                (*path, "dependentRequired"), f'"{gone[0]}" is not one of the properties'
            )


def _count_alternatives(
    schema: Json, root: JsonObject, path: tuple[str, ...], counted: dict[int, int]
) -> int:
    if not isinstance(schema, dict):
        return 1
    if id(schema) not in counted:
        counted[id(schema)] = _MAX_ALTERNATIVES  # what a loop of references finds
        parts = branches_of(schema, root) + [schema[key] for key in _CONDITIONS if key in schema]
        total = 1 + sum(_count_alternatives(part, root, path, counted) for part in parts)
        if total > _MAX_ALTERNATIVES:
            raise refuse_schema(path, f"This loops, or has over {_MAX_ALTERNATIVES} alternatives")
        counted[id(schema)] = total
    return counted[id(schema)]


def _close_objects(places: list[_Subschema], root: JsonObject) -> None:
    objects = [place for place in places if isinstance(place.schema, dict)]
    # Closing one part of an `allOf` would refuse the properties of the other parts.
    parts = {
        id(follow_ref(root, place.schema["$ref"]))
        for place in objects
        if "$ref" in place.schema and (place.is_partial or "properties" in place.schema)
    }
    for place in objects:
        schema = place.schema
        if place.is_partial or id(schema) in parts:
            continue
        if schema.get("properties") or schema is root:
            schema.setdefault("required", [])
            if "additionalProperties" not in schema and "unevaluatedProperties" not in schema:
                borrows = _borrows_properties(schema, root)
                schema["unevaluatedProperties" if borrows else "additionalProperties"] = False


def _borrows_properties(schema: JsonObject, root: JsonObject) -> bool:
    own = schema.get("properties", {}).keys()
    return any(
        "$ref" in branch or not branch.get("properties", {}).keys() <= own
        for branch in branches_of(schema, root)
    )


def _is_undescribed(place: _Subschema, root: JsonObject) -> bool:
    if not place.is_property:
        return False
    described = [place.schema, *branches_of(place.schema, root)]
    return not any(schema.get("description", "").strip() for schema in described)


def _name(path: tuple[str, ...]) -> str:
    return ".".join(path).removeprefix("properties.").replace(".properties.", ".")


def refuse_schema(path: tuple[str, ...], problem: str) -> Invalid:
    return Invalid.about("parameterSchema", f"At {'.'.join(path)}: {problem}" if path else problem)
