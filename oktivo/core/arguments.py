"""Checks a model's arguments against the schema, after fixing slips whose meaning is certain."""

import math
import re
from functools import cached_property
from itertools import islice

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, depth_of, json_text, parse_json
from oktivo.core.results import invalid_arguments
from oktivo.core.schema import branches_of, compile_schema, listed_types, types_of
from oktivo.core.spec import ToolSpec

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_FORMAT_EXAMPLES = {"date": "2030-01-31", "time": "14:30:00Z", "date-time": "2030-01-31T14:30:00Z"}
_PROBLEMS_SHOWN = 20
_EXPLAINED_DEPTH = 4


class _Slot:
    """All that the schema says about one position in the arguments."""

    def __init__(self, schemas: list[Json], root: JsonObject) -> None:
        self._root = root
        found: dict[int, JsonObject] = {}
        while schemas:
            schema = schemas.pop()
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                schemas += branches_of(schema, root)
        self._schemas = list(found.values())
        self.required = {name for schema in self._schemas for name in schema.get("required", ())}
        self.types = {
            name for schema in self._schemas for name in types_of(schema) or listed_types(schema)
        }
        # Values of these types are never changed, and most arguments are such.
        self.plain_types = {bool, int, str} if "string" in self.types else {bool, int}

    # Lazy, because a schema may refer to itself.
    @cached_property
    def properties(self) -> dict[str, "_Slot"]:
        declared: dict[str, list[Json]] = {}
        for schema in self._schemas:
            for name, child in schema.get("properties", {}).items():
                declared.setdefault(name, []).append(child)
        return {name: _Slot(schemas, self._root) for name, schemas in declared.items()}

    @cached_property
    def others(self) -> "_Slot":
        return _Slot([schema.get("additionalProperties") for schema in self._schemas], self._root)

    @cached_property
    def items(self) -> "_Slot":
        return _Slot([schema.get("items") for schema in self._schemas], self._root)


class ArgumentChecker:
    def __init__(self, spec: ToolSpec) -> None:
        self._validator = compile_schema(spec.parameter_schema)
        self._root = _Slot([spec.parameter_schema], spec.parameter_schema)
        self._fixed = spec.fixed_params.keys()
        self._send_null = spec.send_null
        self._may_recurse = '"$ref"' in json_text(spec.parameter_schema)

    def check(self, sent: Json) -> JsonObject:
        """Returns the arguments to use. Raises `CallFailure` with each field's problem."""
        sent = read_arguments(sent)
        if self._fixed:
            sent = {name: value for name, value in sent.items() if name not in self._fixed}
        arguments: JsonObject = _tidy(sent, self._root, "")
        if not self._validator.is_valid(arguments):
            raise invalid_arguments(self._problems(arguments))
        for name in self._send_null:
            if sent.get(name, ...) is None:
                arguments[name] = None
        return arguments

    def _problems(self, arguments: JsonObject) -> dict[str, str]:
        # To explain a mismatch the validator tries every branch at every level, which under a
        # schema that refers to itself takes exponential time. So deep values go unexplained.
        deep = {
            k for k, v in arguments.items() if self._may_recurse and depth_of(v) > _EXPLAINED_DEPTH
        }
        shallow = {name: value for name, value in arguments.items() if name not in deep}
        problems = {k: v for k, v in self._explain(shallow).items() if k not in deep}
        return problems or {name[:64]: "doesn't match its schema" for name in sorted(deep)}

    def _explain(self, arguments: JsonObject) -> dict[str, str]:
        problems = {}
        for error in islice(self._validator.iter_errors(arguments), _PROBLEMS_SHOWN):
            about, path = error.kind.as_dict(), [str(step) for step in error.instance_path]
            if error.kind.name == "required":
                problems[".".join([*path, about["property"]])] = "is required"
            elif error.kind.name in ("additionalProperties", "unevaluatedProperties"):
                for name in about["unexpected"][:_PROBLEMS_SHOWN]:
                    problems[".".join([*path, name[:64]])] = "is not a parameter of this tool"
            else:
                example = _FORMAT_EXAMPLES.get(about.get("format", ""))
                hint = f", such as {example}" if example else ""
                problems[".".join(path) or "arguments"] = error.message[:500] + hint
        return problems


def read_arguments(sent: Json) -> JsonObject:
    """Arguments as an object. Some providers send them as JSON text, which may be malformed."""
    if isinstance(sent, str):
        try:
            sent = parse_json(sent.strip() or "{}")
        except Invalid as error:
            raise invalid_arguments({"arguments": error.message}) from None
    if sent is None:
        return {}
    if not isinstance(sent, dict):
        raise invalid_arguments({"arguments": "must be a JSON object"})
    return sent


def _tidy(value: Json, slot: _Slot, name: str) -> Json:
    if isinstance(value, str):
        return value if "string" in slot.types else _retype(value, slot.types)
    if isinstance(value, dict):
        tidied = {}
        for key, item in value.items():
            declared = slot.properties.get(key)
            if declared and type(item) in declared.plain_types:
                tidied[key] = item
                continue
            # Models fill the options that they don't want with null.
            is_meant = key in slot.required and declared and "null" in declared.types
            if item is not None or is_meant or (name and not slot.properties):
                tidied[key] = _tidy(item, declared or slot.others, key)
        return tidied
    if isinstance(value, list):
        return [_tidy(item, slot.items, name) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise invalid_arguments({name[:64]: "is too large a number"})
        # Some providers send every number as a float, and `/orders/7.0` is another route.
        if value.is_integer() and "integer" in slot.types:
            return int(value)
    return value


def _retype(text: str, types: set[str]) -> Json:
    word = text.strip().lower()
    if "boolean" in types and word in _BOOLEANS:
        return _BOOLEANS[word]
    if ("integer" in types or "number" in types) and _NUMBER.fullmatch(word):
        number = parse_json(word)
        return int(number) if "integer" in types and number == int(number) else number
    return text
