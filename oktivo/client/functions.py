"""Python functions as local tools: a signature is the schema, and a docstring the description."""

import inspect
import json
import logging
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, Field, create_model
from pydantic_core import to_json

from oktivo.client.replies import JsonObject

logger = logging.getLogger(__name__)

# For a parameter that takes anything, since every property of a schema needs a type.
_ANY_VALUE = int | float | bool | str | list[int | float | str] | JsonObject


class LocalFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        self._function = function
        signature = inspect.signature(function, eval_str=True).parameters.values()
        self._named = [p for p in signature if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        # The fields use aliases, since a parameter may have a name that pydantic reserves.
        fields: JsonObject = {
            f"field_{p.name}": (
                _ANY_VALUE if p.annotation in (p.empty, Any, object) else p.annotation,
                Field(... if p.default is p.empty else p.default, alias=p.name),
            )
            for p in self._named
        }
        is_open = any(p.kind is p.VAR_KEYWORD for p in signature)
        config = ConfigDict(extra="allow" if is_open else "forbid")
        self._arguments = create_model(self.name, __config__=config, **fields)

    def describe(self) -> JsonObject:
        return {
            "name": self.name,
            "description": inspect.getdoc(self._function) or self.name,
            "parameters": self._arguments.model_json_schema(),
        }

    def __call__(self, arguments: JsonObject) -> Any:
        parsed = self._arguments.model_validate(arguments)
        named = {p.name: getattr(parsed, f"field_{p.name}") for p in self._named}
        placed = [named.pop(p.name) for p in self._named if p.kind is p.POSITIONAL_ONLY]
        return self._function(*placed, **named, **(parsed.model_extra or {}))


def output_of(function: Callable[[JsonObject], Any], arguments: JsonObject) -> Any:
    try:
        return to_json_value(function(arguments))
    except Exception as error:
        return describe_error(error)


def describe_error(error: Exception) -> JsonObject:
    """A function's exception goes to the model, which can often recover."""
    logger.warning("A local tool failed", exc_info=error)
    return {"error": type(error).__name__, "message": str(error)}


def to_json_value(value: Any) -> Any:
    return json.loads(to_json(value, inf_nan_mode="strings", fallback=str))
