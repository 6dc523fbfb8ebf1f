"""Evaluates parsed JMESPath that uses a call's values, and holds rules to stricter terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from oktivo.core.jsonvalue import Json
from oktivo.core.placeholders import ABSENT, Placeholder, Values
from oktivo.core.raw_json import RawJson, parsed
from oktivo.core.results import CallFailure
from oktivo.core.speech import Region, Unclear, normalise, speak

# A dictionary with a `type`, `children` and perhaps a `value`. Ours add the type `placeholder`.
Node = Any

_PATHS = ("subexpression", "index_expression", "pipe")
_STEPS = ("field", "index", "slice")


@dataclass(frozen=True, slots=True)
class Bindings:
    """What an expression can read besides the reply's body."""

    values: Values = field(default_factory=dict, repr=False)
    region: Region = field(default_factory=Region)
    headers: Mapping[str, str] | None = field(default=None, repr=False)


NO_BINDINGS = Bindings()


class Operand(NamedTuple):
    """A placeholder in an expression."""

    placeholder: Placeholder
    # The `x-type` by which whatever it is compared with is read, if it has one.
    type_name: str


class CallFunctions(Functions):
    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings

    @signature({"types": ["string", "number"]})
    def _func_local(self, moment: str | float) -> Json:
        if not isinstance(moment, str):
            moment = datetime.fromtimestamp(moment, UTC).isoformat()
        return normalise(moment, "datetime", self._bindings.region)

    @signature({"types": ["string", "number"]})
    def _func_spoken(self, moment: str | float) -> str:
        text = moment if isinstance(moment, str) else self._func_local(moment)
        return speak(text, "", self._bindings.region)

    @signature({"types": ["string"]})
    def _func_header(self, name: str) -> str | None:
        value = (self._bindings.headers or {}).get(name)
        # Bytes that aren't UTF-8 arrive as surrogates, which JSON can't hold.
        return value and value.encode(errors="replace").decode()


class PathInterpreter(TreeInterpreter):
    """Follows a path through `RawJson`, and parses only the part where it ends."""

    def visit(self, node: Node, value: Json) -> Json:
        if isinstance(value, RawJson):
            return parsed(self._follow(node, value))
        return super().visit(node, value)

    def _follow(self, node: Node, value: Json) -> Json:
        kind = node["type"]
        if not isinstance(value, RawJson) or value.parts is None or kind in ("current", "identity"):
            return super().visit(node, parsed(value))
        if kind in _PATHS:
            for child in node["children"]:
                value = self._follow(child, value)
            return value
        if kind not in _STEPS:
            # Such a node only hands its value on to its children.
            return super().visit(node, value)
        part = super().visit(node, value.parts)
        if isinstance(part, list):
            return RawJson.of(part)
        return part if isinstance(part, RawJson) else parsed(part)


class Interpreter(PathInterpreter):
    """A placeholder with no value is null, but equals no field: not even one that is null too."""

    def __init__(self, bindings: Bindings) -> None:
        self.functions = CallFunctions(bindings)
        super().__init__(Options(custom_functions=self.functions))
        self._bindings = bindings

    def visit_placeholder(self, node: Node, _: Json) -> Json:
        try:
            value = node["value"].placeholder.look_up(self._bindings.values)
        except CallFailure:
            return None
        return None if value is ABSENT else value

    def visit_comparator(self, node: Node, value: Json) -> Json:
        operator, sides = node["value"], self.evaluate(node, value)
        kinds = [child["type"] for child in node["children"]]
        if "placeholder" in kinds and "literal" not in kinds and any(map(_is_missing, sides)):
            return operator == "ne"
        if type_name := _type_among(node):
            try:
                sides = [
                    self._read_as(type_name, *each)
                    for each in zip(node["children"], sides, strict=True)
                ]
            except Unclear:
                return self.compare_unreadable(operator)
            if type_name == "datetime" and all(sides):
                # As text, times with two offsets are out of order.
                sides = [datetime.fromisoformat(side).timestamp() for side in sides]
        literals = [{"type": "literal", "value": side} for side in sides]
        evaluated: Node = {**node, "children": literals}
        return super().visit_comparator(evaluated, value)

    def visit_function_expression(self, node: Node, value: Json) -> Json:
        name, given = node["value"], self.evaluate(node, value)
        return self.call(name, node, given)

    def call(self, name: str, node: Node, given: list[Json]) -> Json:
        if name == "contains" and len(given) == 2 and isinstance(given[0], list):
            # A value that the call lacks must not match a null in the list.
            is_lacking = _is_missing(given[1]) and _has_placeholder(node["children"][1])
            return not is_lacking and self._contains(given[0], given[1], _type_among(node))
        return self.functions.call_function(name, given)

    def evaluate(self, node: Node, value: Json) -> list[Json]:
        """The values that a comparison or a function is given."""
        return [self.visit(child, value) for child in node["children"]]

    def compare_unreadable(self, operator: str) -> bool:
        """The outcome when one side can't be read as the other's type."""
        return operator == "ne"

    def _contains(self, items: list[Json], wanted: Json, type_name: str) -> bool:
        if wanted in items:
            return True
        wanted = type_name and self._normalise(wanted, type_name)
        return not _is_missing(wanted) and any(
            self._normalise(item, type_name) == wanted for item in items
        )

    def _normalise(self, value: Json, type_name: str) -> Json:
        try:
            return normalise(value, type_name, self._bindings.region)
        except Unclear:
            return None

    def _read_as(self, type_name: str, node: Node, value: Json) -> Json:
        is_normal = (
            type_name != "datetime" and _type_of(node) == type_name and not isinstance(value, list)
        )
        if value is None or is_normal:
            return value
        return normalise(value, type_name, self._bindings.region)


class _Undecided(ValueError):
    """A comparison lacks a value. Raised, so that no `!` around it can turn it into a pass."""


class _MissingField(_Undecided):
    """The missing value is one of the data's, so a filter only passes over that item."""


class RuleInterpreter(Interpreter):
    """Null and empty text are missing, and a comparison with a missing value fails the rule."""

    def holds(self, node: Node, value: Json) -> bool:
        """Raises `ValueError`, or one of jmespath's errors, if it can't be evaluated."""
        result = self.visit(node, value)
        return not (_is_missing(result) or result is False or result in ([], {}))

    def evaluate(self, node: Node, value: Json) -> list[Json]:
        given = super().evaluate(node, value)
        if node.get("value") != "not_null" and any(map(_is_missing, given)):
            pairs = zip(node["children"], given, strict=True)
            is_of_call = any(_is_missing(each) and _has_placeholder(child) for child, each in pairs)
            raise _Undecided if is_of_call else _MissingField
        return given

    def call(self, name: str, node: Node, given: list[Json]) -> Json:
        if name != "contains" or isinstance(given[0], list) or not _seeks_in_saved(node):
            return super().call(name, node, given)
        # A tool that found one value may save it bare, and "P1" is not the offered "P10".
        saved, wanted = given
        is_found = super().call(name, node, [[saved], wanted])
        if not is_found and self.functions.call_function(name, given):
            raise _Undecided
        return is_found

    def compare_unreadable(self, operator: str) -> bool:
        raise _MissingField

    def visit_comparator(self, node: Node, value: Json) -> Json:
        # In `[a, b] == [{{a}}, {{b}}]`, two missing values would be equal.
        for side in node["children"]:
            if side["type"].startswith("multi_select"):
                self.evaluate(side, value)
        # jmespath gives null for an order between values that have none, and `!null` is true.
        if (result := super().visit_comparator(node, value)) is None:
            raise _Undecided
        return result

    def visit_or_expression(self, node: Node, value: Json) -> Json:
        try:
            return super().visit_or_expression(node, value)
        except _Undecided:
            if self.holds(node["children"][1], value):
                return True
            raise

    def visit_filter_projection(self, node: Node, value: Json) -> Json:
        source, projected, condition = node["children"]
        if not isinstance(items := self.visit(source, value), list):
            raise _Undecided if _has_placeholder(source) else _MissingField
        kept = (self.visit(projected, item) for item in items if self._keeps(condition, item))
        return [each for each in kept if each is not None]

    def _keeps(self, condition: Node, item: Json) -> bool:
        try:
            return self.holds(condition, item)
        except _MissingField:
            return False


def _is_missing(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _has_placeholder(node: Any) -> bool:
    return isinstance(node, dict) and (
        node["type"] == "placeholder" or any(map(_has_placeholder, node["children"]))
    )


def _seeks_in_saved(call: Node) -> bool:
    """Whether it is `contains({{saved.…}}, {{…}})`."""
    within, sought = call["children"]
    is_of_call = within["type"] == sought["type"] == "placeholder"
    return bool(is_of_call and within["value"].placeholder.source == "saved")


def _type_of(node: Node) -> str:
    return node["value"].type_name if node["type"] == "placeholder" else ""


def _type_among(node: Node) -> str:
    return next(filter(None, map(_type_of, node["children"])), "")
