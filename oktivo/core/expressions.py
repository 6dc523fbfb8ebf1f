"""JMESPath, limited to expressions that are unambiguous and quick.

A placeholder is a node of the parsed expression, so its value is never read as JMESPath.
"""

import re
import secrets
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.interpreter import (
    NO_BINDINGS,
    Bindings,
    CallFunctions,
    Interpreter,
    Node,
    Operand,
    PathInterpreter,
)
from oktivo.core.jsonvalue import Json
from oktivo.core.placeholders import PLACEHOLDER, TemplateParser
from oktivo.core.request import FixedParams
from oktivo.core.spec import ToolSpec

# Chained multi-selects and `to_string` multiply their input, and can run for minutes.
_MAX_GROWTH = 256
_QUOTED = "|".join(rf"{quote}(?:\\.|[^\\{quote}])*+{quote}" for quote in "'\"`")
_TOKEN = re.compile(rf"(?P<quoted>{_QUOTED})|{PLACEHOLDER.pattern}", re.DOTALL)
# Stands for a placeholder while an expression is parsed. No author can guess it.
_MARK = secrets.token_hex(8)
_OUR_FUNCTIONS = CallFunctions.FUNCTION_TABLE.keys() - Functions.FUNCTION_TABLE.keys()
# Only the first child of these reads the value that the node is given.
_CHAINS = (
    *("subexpression", "index_expression", "pipe", "flatten"),
    *("projection", "filter_projection", "value_projection"),
)
# A function given the wrong type, such as `length()` of nothing, raises one of these.
EVALUATION_ERRORS = (JMESPathError, TypeError, ValueError, OverflowError)
# `search` would make one for each value, and leave it to the garbage collector.
_STANDARD = PathInterpreter()


class Picker:
    def __init__(self, expression: str, spec: ToolSpec | None = None) -> None:
        """Raises `ValueError` with the reason. Without `spec`, no placeholder is an argument."""
        operands: list[Operand] = []

        def mark(token: re.Match[str]) -> str:
            if token["quoted"]:
                return token[0]
            operands.append(_parse_operand(token[0], spec))
            return f"'{_MARK}{len(operands) - 1}'"

        try:
            parsed: Node = jmespath.compile(_TOKEN.sub(mark, expression)).parsed
        except (JMESPathError, RecursionError):
            raise ValueError(
                f"{expression!r} isn't valid JMESPath. Put a name with a dash or a space in "
                "double quotes, text in single quotes, and a number in backticks"
            ) from None
        self.placeholders = tuple(operand.placeholder for operand in operands)
        self.tree: Node = _bind(parsed, operands) if operands else parsed
        self.functions = _check_nodes(self.tree)
        self.needs_bindings = bool(operands) or not self.functions.isdisjoint(_OUR_FUNCTIONS)

    @property
    def fields(self) -> set[str]:
        """Every key that the expression reads."""
        return {node["value"] for node in _nodes(self.tree) if node["type"] == "field"}

    @cached_property
    def reads_body(self) -> bool:
        return _reads_input(self.tree)

    def check_arity(self) -> None:
        """Raises `ValueError` for a function that is given too few or too many values."""
        for node in _nodes(self.tree):
            if node["type"] == "function_expression":
                _check_arity(node)

    def renames(self, name: str) -> Iterator[tuple[str, str]]:
        """Each key of a result called `name`, with a key of the reply that its value comes from."""
        return _renames(self.tree, name)

    def pick(self, value: Json, bindings: Bindings = NO_BINDINGS) -> Json:
        try:
            interpreter = Interpreter(bindings) if self.needs_bindings else _STANDARD
            return interpreter.visit(self.tree, value)
        except EVALUATION_ERRORS:
            return None


def refuse_quoted_placeholders(expression: str) -> None:
    """Raises `ValueError`. This is for saving only: a stored one goes on reading as plain text."""
    for token in _TOKEN.finditer(expression):
        if found := PLACEHOLDER.search(token["quoted"] or ""):
            raise ValueError(f"{found[0]} is inside quotes, where it isn't filled in: remove them")


def _parse_operand(text: str, spec: ToolSpec | None) -> Operand:
    # The model must not be able to supply the caller's number.
    declared = spec.parameters.keys() - {CALLER_NUMBER} if spec else ()
    fixed = spec.fixed_params.keys() - {CALLER_NUMBER} if spec else ()
    parser = TemplateParser(declared, fixed, spec.parameter_schema if spec else None)
    [placeholder] = parser.parse(text).placeholders
    reached = FixedParams(spec).trace([placeholder], set()) if spec else [placeholder]
    if any(each.is_secret for each in reached):
        raise ValueError(f"{placeholder} is a secret, and can't be used in an expression")
    type_name = "phone" if placeholder.name == CALLER_NUMBER else placeholder.speech_type
    keeps_type = all(each.name in ("plus", "utc") for each in placeholder.filters)
    if placeholder.filters and not (keeps_type and type_name == "datetime"):
        type_name = ""
    return Operand(placeholder, type_name)


def _bind(node: Any, operands: list[Operand]) -> Any:
    """A copy with placeholders in place of their marks. jmespath caches the original."""
    if not isinstance(node, dict):
        return node
    value = node.get("value")
    if node["type"] == "literal" and isinstance(value, str) and value.startswith(_MARK):
        return {"type": "placeholder", "value": operands[int(value[len(_MARK) :])], "children": []}
    return {**node, "children": [_bind(child, operands) for child in node["children"]]}


def _check_nodes(tree: Node) -> set[str]:
    """Returns the names of the functions that it calls."""
    growth, functions = 1, set()
    for node in _nodes(tree):
        kind, value = node["type"], node.get("value", "")
        if kind == "field" and value in ("true", "false", "null"):
            raise ValueError(f"A bare {value} reads as a field's name: write `{value}`")
        if kind.startswith("multi_select"):
            growth *= len(node["children"])
        elif kind == "function_expression":
            if value not in CallFunctions.FUNCTION_TABLE:
                raise ValueError(f"JMESPath has no function {value}()")
            if value in _OUR_FUNCTIONS:
                _check_arity(node)
            growth *= 4 if value in ("to_string", "join") else 1
            functions.add(value)
    if growth > _MAX_GROWTH:
        raise ValueError("This expression is too complex: split it into several fields")
    return functions


def _check_arity(call: Node) -> None:
    signature = CallFunctions.FUNCTION_TABLE[call["value"]]["signature"]
    given, wanted = len(call["children"]), len(signature)
    if given < wanted or (given > wanted and not signature[-1].get("variadic")):
        raise ValueError(f"{call['value']}() takes {wanted} value{'s' * (wanted != 1)}")


def _reads_input(node: Node) -> bool:
    if node["type"] in ("field", "current", "identity"):
        return True
    children = [] if node["type"] == "expref" else node["children"]
    return any(map(_reads_input, children[:1] if node["type"] in _CHAINS else children))


def _renames(node: Any, name: str) -> Iterator[tuple[str, str]]:
    if not isinstance(node, dict):
        return
    kind, children = node["type"], node["children"]
    if kind == "field":
        yield name, node["value"]
    elif kind == "key_val_pair":
        name = node["value"]
    elif kind == "filter_projection":
        # The third child is the condition, which selects values but returns none.
        children = children[:2]
    for child in children:
        yield from _renames(child, name)


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)
