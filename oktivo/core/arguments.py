"""Checks a model's arguments against the schema, after fixing slips whose meaning is certain."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import islice

from jsonschema_rs import Draft202012Validator, ValidationError

from oktivo.core.argument_hints import hint_for
from oktivo.core.argument_repairs import Repairs
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, depth_of, json_text, parse_json
from oktivo.core.limits import MAX_ARGUMENT_PROBLEMS
from oktivo.core.raw_json import draft_json
from oktivo.core.results import invalid_arguments
from oktivo.core.schema import BRANCHES, compile_schema, list_schemas, with_opaque_alternatives
from oktivo.core.slots import Slot
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import Region, speak
from oktivo.core.typed_arguments import (
    Path,
    has_types,
    map_scalars,
    normalise_arguments,
    with_instants_in_utc,
)

_EXPLAINED_DEPTH = 4
# The validator builds all of its errors at once, so with more values it is asked for the first.
_EXPLAINED_VALUES = 500
_BRANCHES_PER_WEIGHT = 20
_MISMATCHES = {
    "anyOf": "the value is not valid under any of the schemas listed in the 'anyOf' keyword",
    "oneOf": "the value must be valid under exactly one of the schemas in the 'oneOf' keyword",
}
_ANYWHERE = Region()


class ArgumentChecker:
    def __init__(self, spec: ToolSpec) -> None:
        self._schema = spec.parameter_schema
        self._validator = compile_schema(spec.parameter_schema)
        self._root = Slot([spec.parameter_schema], spec.parameter_schema)
        self._fixed = spec.fixed_params.keys()
        self._send_null = spec.send_null
        self._may_recurse = '"$ref"' in json_text(spec.parameter_schema)
        self.has_types = has_types(spec.parameter_schema)
        self.reads_phones = '"x-type":"phone"' in json_text(spec.parameter_schema)
        self._has_instants = self.has_types or '"date-time"' in json_text(spec.parameter_schema)

    @cached_property
    def weight(self) -> int:
        """How many times the usual cost a byte of its arguments may have."""
        schemas = list_schemas(self._schema)
        branches = sum(
            len(schema.get(keyword, ())) for _, schema in schemas for keyword in BRANCHES
        )
        return 1 + branches // _BRANCHES_PER_WEIGHT

    def check(
        self,
        sent: Json,
        *,
        region: Region = _ANYWHERE,
        notes: list[str] | None = None,
        is_large: bool = False,
    ) -> JsonObject:
        """Returns the arguments to use, and adds each repair to `notes`.

        `is_large` picks a slower check, which lets other threads run.
        Raises `CallFailure` with each field's problem.
        """
        repairs = Repairs([] if notes is None else notes, self._send_null)
        if isinstance(sent, str) and sent.lstrip().startswith('"'):
            repairs.note("", "read from JSON that was encoded twice")
        sent = repairs.drop_client_keys(read_arguments(sent), self._root)
        if self._fixed:
            sent = {name: value for name, value in sent.items() if name not in self._fixed}
        arguments: JsonObject = repairs.tidy(sent, self._root)
        if self.has_types:
            arguments = normalise_arguments(arguments, self._root, region)
        validator = self._explainer if is_large else self._validator
        if not validator.is_valid(arguments):
            arguments = repairs.repair(arguments, self._root)
            # A repair may have added a default, or unpacked JSON text.
            if self.has_types:
                arguments = normalise_arguments(arguments, self._root, region)
            if not validator.is_valid(arguments):
                raise invalid_arguments(self._problems(arguments, region.time_zone))
        for name in self._send_null:
            if sent.get(name, ...) is None:
                arguments[name] = None
        return arguments

    def identify(self, checked: JsonObject) -> Json:
        """Checked arguments in the form in which one write is compared with another."""
        return with_instants_in_utc(checked, self._root) if self._has_instants else checked

    def list_spoken(
        self, checked: JsonObject, region: Region, covers: Callable[[str], bool]
    ) -> list[tuple[str, str]]:
        """How each typed value under a covered name is said, with that name."""
        spoken: list[tuple[str, str]] = []

        def note(value: Json, slot: Slot, path: Path) -> None:
            if slot.speech_type and (name := next(filter(covers, path), None)):
                spoken.append((name, speak(value, slot.speech_type, region)))

        map_scalars(checked, self._root, note)
        return spoken

    def _problems(self, arguments: JsonObject, time_zone: str) -> dict[str, str]:
        # To explain a mismatch the validator tries every branch at every level, which under a
        # schema that refers to itself takes exponential time. So deep values go unexplained.
        deep = {
            k for k, v in arguments.items() if self._may_recurse and depth_of(v) > _EXPLAINED_DEPTH
        }
        shallow = {name: value for name, value in arguments.items() if name not in deep}
        problems = {k: v for k, v in self._explain(shallow, time_zone).items() if k not in deep}
        return problems or {name[:64]: "doesn't match its schema" for name in sorted(deep)}

    @cached_property
    def _explainer(self) -> Draft202012Validator:
        return compile_schema(with_opaque_alternatives(self._schema))

    def _find_errors(self, arguments: JsonObject) -> Iterator[ValidationError]:
        if draft_json(arguments).count(b",") < _EXPLAINED_VALUES:
            yield from islice(self._explainer.iter_errors(arguments), MAX_ARGUMENT_PROBLEMS)
            return
        try:
            self._explainer.validate(arguments)
        except ValidationError as error:
            yield error

    def _explain(self, arguments: JsonObject, time_zone: str) -> dict[str, str]:
        problems = {}
        for error in self._find_errors(arguments):
            about, path = error.kind.as_dict(), [str(step) for step in error.instance_path]
            if error.kind.name == "required":
                problems[".".join([*path, about["property"]])] = "is required"
            elif error.kind.name in ("additionalProperties", "unevaluatedProperties"):
                for name in about["unexpected"][:MAX_ARGUMENT_PROBLEMS]:
                    problems[".".join([*path, name[:64]])] = "is not a parameter of this tool"
            else:
                slot = reduce(Slot.child, error.instance_path, self._root)
                hint = hint_for(error.instance, slot, time_zone)
                problems[".".join(path) or "arguments"] = _word(error) + hint
        return problems


def _word(error: ValidationError) -> str:
    match error.kind.as_dict():
        case {"schema": {"$comment": "anyOf" | "oneOf" as keyword}}:
            return _MISMATCHES[keyword]
    return error.message[:500]


def read_arguments(sent: Json) -> JsonObject:
    """Arguments as an object. Some providers send them as JSON text, which may be malformed."""
    if isinstance(sent, str):
        try:
            sent = parse_json(sent.strip() or "{}")
            # Some encode that text a second time.
            if isinstance(sent, str) and sent.lstrip().startswith("{"):
                sent = parse_json(sent)
        except Invalid as error:
            raise invalid_arguments({"arguments": error.message}) from None
    if sent is None:
        return {}
    if not isinstance(sent, dict):
        raise invalid_arguments({"arguments": "must be a JSON object"})
    return sent
