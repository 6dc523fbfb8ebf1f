"""`x-type` and `x-when` in a parameter schema: checked on saving, and applied to arguments."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress

from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.limits import MAX_ARGUMENT_PROBLEMS
from oktivo.core.results import invalid_arguments
from oktivo.core.schema import list_schemas, refuse_schema
from oktivo.core.slots import Slot
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import TYPES, Region, Unclear, normalise
from oktivo.core.speech.times import in_utc, parse_datetime

Path = tuple[str, ...]

_POSITIONS_CHECKED = 10_000
# The formats that a type's normalised values have.
_FORMATS = {"date": "date", "datetime": "date-time", "email": "email"}


def has_types(schema: JsonObject) -> bool:
    return '"x-type"' in json_text(schema)


def normalise_arguments(arguments: JsonObject, root: Slot, region: Region) -> JsonObject:
    """Raises `CallFailure`, with what to ask the caller about each unclear value."""
    problems: dict[str, str] = {}

    def hear(value: Json, slot: Slot, path: Path) -> Json:
        if not slot.speech_type or value is None:
            return value
        try:
            return normalise(value, slot.speech_type, region, slot.when)
        except Unclear as unclear:
            problems[".".join(step[:64] for step in path)] = str(unclear)
            if len(problems) == MAX_ARGUMENT_PROBLEMS:
                raise invalid_arguments(problems) from None
            return value

    normalised: JsonObject = map_scalars(arguments, root, hear)
    if problems:
        raise invalid_arguments(problems)
    return normalised


def with_instants_in_utc(arguments: JsonObject, root: Slot) -> Json:
    """For comparing writes: two spellings of one instant become the same text."""

    def respell(value: Json, slot: Slot, path: Path) -> Json:
        if isinstance(value, str) and slot.is_instant:
            with suppress(Unclear):
                return in_utc(parse_datetime(value, Region()))
        return value

    return map_scalars(arguments, root, respell)


def map_scalars(
    value: Json, slot: Slot, change: Callable[[Json, Slot, Path], Json], path: Path = ()
) -> Json:
    if isinstance(value, dict):
        return {k: map_scalars(v, slot.child(k), change, (*path, k)) for k, v in value.items()}
    if isinstance(value, list):
        return [map_scalars(v, slot.items, change, (*path, str(i))) for i, v in enumerate(value)]
    return change(value, slot, path)


def with_types_in_words(spec: ToolSpec) -> ToolSpec:
    """The tool as models are told of it. Providers don't know our keywords."""
    if not has_types(spec.parameter_schema):
        return spec
    root = copy.deepcopy(spec.parameter_schema)
    for _, schema in list_schemas(root):
        name, when = schema.pop("x-type", None), schema.pop("x-when", None)
        hints = [TYPES[name].hint] if isinstance(name, str) and name in TYPES else []
        hints += [f"It must be in the {when}."] if when in ("future", "past") else []
        if hints:
            schema["description"] = f"{schema.get('description', '')}\n{' '.join(hints)}".lstrip()
        if name == "datetime":
            # This format would make the model add an offset, which it tends to get wrong.
            schema.pop("format", None)
    return spec.model_copy(update={"parameter_schema": root})


def depends_on_time_zone(spec: ToolSpec) -> bool:
    return any(
        "x-when" in schema
        or schema.get("x-type") == "datetime"
        or schema.get("format") == "date-time"
        for _, schema in list_schemas(spec.parameter_schema)
    )


def check_types(root: JsonObject) -> None:
    """Raises `Invalid`, naming the place."""
    marked = [
        (path, schema) for path, schema in list_schemas(root) if {"x-type", "x-when"} & set(schema)
    ]
    if not marked:
        return
    for path, schema in marked:
        if problem := _explain_keywords(schema, Slot([schema], root)):
            raise refuse_schema(path, problem)
    paths = {id(schema): path for path, schema in marked}
    unreached = {
        key for key, path in paths.items() if path[:1] not in (("$defs",), ("definitions",))
    }
    for slot in _list_slots(root):
        if not (typed := [id(schema) for schema in slot.schemas if id(schema) in paths]):
            continue
        if slot.has_rival_readings:
            raise refuse_schema(paths[typed[0]], "Give all alternatives the same x-type and x-when")
        unreached.difference_update(typed)
    for key in unreached:
        raise refuse_schema(paths[key], "x-type works only on a property or on an array's items")


def _explain_keywords(schema: JsonObject, slot: Slot) -> str:
    name = schema.get("x-type", slot.speech_type)
    if "x-type" in schema and not (isinstance(name, str) and name in TYPES):
        return f"x-type must be one of {', '.join(TYPES)}"
    if "x-when" in schema and not (name and TYPES[name].takes_when):
        return "x-when needs the x-type date or datetime"
    if schema.get("x-when", "future") not in ("future", "past"):
        return "x-when must be future or past"
    if "array" in slot.types:
        return 'Put x-type on the array\'s "items"'
    if slot.types - {"null", *TYPES[name].json_types}:
        return f'The x-type {name} needs "type": "{TYPES[name].json_types[0]}"'
    if any(each != _FORMATS.get(name) for each in slot.values_of("format")) and name != "money":
        return f'Remove "format": the x-type {name} has a form of its own'
    return ""


def _list_slots(root: JsonObject) -> Iterator[Slot]:
    waiting, seen = [Slot([root], root)], set[frozenset[int]]()
    while waiting and len(seen) < _POSITIONS_CHECKED:
        slot = waiting.pop()
        if (key := frozenset(map(id, slot.schemas))) not in seen:
            seen.add(key)
            yield slot
            waiting += slot.properties.values()
            waiting += () if slot.has_irregular_children else (slot.items, slot.others)
