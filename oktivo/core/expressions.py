"""JMESPath over a reply, limited to expressions that are unambiguous and quick."""

from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from oktivo.core.jsonvalue import Json

# Chained multi-selects and `to_string` multiply their input, and can run for minutes.
_MAX_GROWTH = 256


class Picker:
    def __init__(self, expression: str) -> None:
        """Raises `ValueError` with the reason."""
        try:
            self._parsed = jmespath.compile(expression)
        except (JMESPathError, RecursionError):
            raise ValueError(
                f"{expression!r} isn't valid JMESPath. Put a name with a dash or a space in "
                "double quotes, text in single quotes, and a number in backticks"
            ) from None
        growth = 1
        for node in _nodes(self._parsed.parsed):
            kind, value = node["type"], node.get("value")
            if kind == "field" and value in ("true", "false", "null"):
                raise ValueError(f"A bare {value} reads as a field's name: write `{value}`")
            if kind == "function_expression" and value not in Functions.FUNCTION_TABLE:
                raise ValueError(f"JMESPath has no function {value}()")
            if kind.startswith("multi_select"):
                growth *= len(node["children"])
            elif kind == "function_expression" and value in ("to_string", "join"):
                growth *= 4
        if growth > _MAX_GROWTH:
            raise ValueError("This expression is too complex: split it into several fields")

    @property
    def fields(self) -> set[str]:
        """Every key that the expression reads."""
        return {node["value"] for node in _nodes(self._parsed.parsed) if node["type"] == "field"}

    def renames(self, name: str) -> Iterator[tuple[str, str]]:
        """Each key of a result called `name`, with a key of the reply that its value comes from."""
        return _renames(self._parsed.parsed, name)

    def pick(self, value: Json) -> Json:
        try:
            return self._parsed.search(value)
        # A function given the wrong type, such as `length()` of nothing, finds nothing.
        except (JMESPathError, TypeError, ValueError, OverflowError):
            return None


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
