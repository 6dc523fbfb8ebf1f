"""`{{name}}` in a template: parsed once, filled in one pass, and never expanded again."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Final, Literal, cast

from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.redaction import MASK
from oktivo.core.results import CallFailure, invalid_arguments
from oktivo.core.slots import Slot
from oktivo.core.speech import Region, Unclear
from oktivo.core.speech.filters import FILTER_NAMES, Filter, parse_filters

Source = Literal[
    "argument", "fixed", "variable", "user", "saved", "secrets", "conversation", "now", "region"
]
# Where each source's placeholders are looked up during one call. Filters read `region`.
Values = dict[Source, Json]

NAME = r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z0-9_-]+)*"
# Only known filters match, so a stored body that holds another system's template is sent as before.
# An option has none of the characters at which a URL, a form or JSON is split.
_FILTER = rf""" *+\| *+(?:{"|".join(FILTER_NAMES)})(?: *+:[^{{}}|"\\&?#=\r\n]{{0,100}}+)?"""
# Its one group is the name with its filters.
PLACEHOLDER = re.compile(rf"\{{\{{ *({NAME}(?:{_FILTER})*) *\}}\}}")
USER_FIELDS = ("id", "name", "email", "role", "company", "auth_token", "data", "creds")
# An optional argument that the model left out. Its key, header or pair is left out too.
ABSENT: Final = object()

_SERVER_SOURCES = ("user", "saved", "secrets", "conversation")


class StandIn(str):
    """Shown in place of a value that isn't known. A filter only adds its name to it."""


@dataclass(frozen=True, slots=True)
class Placeholder:
    name: str
    source: Source
    path: tuple[str, ...]
    filters: tuple[Filter, ...] = ()
    # The parameter's `x-type`, before any filter.
    speech_type: str = ""

    @property
    def is_user_secret(self) -> bool:
        return self.source == "user" and self.path[0] in ("auth_token", "creds")

    @property
    def is_secret(self) -> bool:
        return self.source == "secrets" or self.is_user_secret

    def look_up(self, values: Values) -> Json:
        value = self.unfiltered(values)
        if not self.filters or value is ABSENT or value is None or value == MASK:
            return value
        if isinstance(value, StandIn):
            return StandIn("|".join([value, *map(str, self.filters)]))
        try:
            for each in self.filters:
                value = each.apply(value, values.get("region") or Region())
        except Unclear as unclear:
            if self.source == "argument":
                raise invalid_arguments({self.name: str(unclear)}) from None
            raise CallFailure(
                "missing_value", f"{self} has a value that {each} can't use"
            ) from None
        return value

    def unfiltered(self, values: Values) -> Json:
        value = values.get(self.source)
        for step in self.path:
            value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
        if self.source in ("argument", "fixed"):
            # Only the nulls of `sendNull` get this far at the top level.
            return ABSENT if value is None and len(self.path) > 1 else value
        if self.is_secret and (value is ABSENT or not value):
            raise CallFailure("integration_unavailable", f"The credential {self} is missing")
        if value is ABSENT or value is None:
            raise CallFailure("missing_value", f"{self} has no value in this call")
        return value

    def text(self, values: Values, escape: Callable[[str], str] = str) -> str | None:
        """The value as it reads inside longer text. A list's items are escaped one by one."""
        value = self.look_up(values)
        if value is ABSENT or value is None:
            return None
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return ",".join(escape(as_text(item)) for item in value)
        return escape(as_text(value))

    def __str__(self) -> str:
        return "{{" + self.name + "}}"


@dataclass(frozen=True, slots=True)
class Template:
    parts: tuple[str | Placeholder, ...]
    placeholders: tuple[Placeholder, ...]

    def fill(
        self, values: Values, escape: Callable[[str], str] = str, *, keeps_commas: bool = False
    ) -> str | None:
        """The text, with each value escaped. None when every placeholder in it is absent.

        `keeps_commas` leaves the commas between a list's items unescaped.
        """
        pieces, has_value = [], not self.placeholders
        for part in self.parts:
            if isinstance(part, str):
                pieces.append(part)
            elif (text := part.text(values, escape if keeps_commas else str)) is not None:
                pieces.append(text if keeps_commas else escape(text))
                has_value = True
        return "".join(pieces) if has_value else None

    def value(self, values: Values) -> Json:
        """As `fill`, but a placeholder that is the whole template keeps its type."""
        if len(self.parts) == 1 and self.placeholders:
            return self.placeholders[0].look_up(values)
        text = self.fill(values)
        return ABSENT if text is None else text


class TemplateParser:
    """Parses one tool's templates, and remembers the placeholders that it met.

    With the tool's parameter `schema`, each placeholder learns its parameter's type.
    """

    def __init__(
        self, declared: Collection[str], fixed: Collection[str], schema: JsonObject | None = None
    ) -> None:
        self._declared, self._fixed, self._schema = declared, fixed, schema
        self.found: list[Placeholder] = []

    def parse(self, text: str, literal: Callable[[str], str] = str) -> Template:
        """Raises `ValueError` for a server value that doesn't exist, or a bad filter."""
        parts = tuple(
            self._placeholder(piece) if index % 2 else literal(piece)
            for index, piece in enumerate(PLACEHOLDER.split(text))
            if piece
        )
        placeholders = tuple(part for part in parts if isinstance(part, Placeholder))
        self.found += placeholders
        return Template(parts, placeholders)

    def _placeholder(self, written: str) -> Placeholder:
        name, *filters = (part.strip() for part in written.split("|"))
        found = self._locate(name)
        speech_type = "datetime" if found.source == "now" else self._type_of(found)
        if filters and found.is_secret:
            raise ValueError(f"{found} is a secret, and can't have a filter")
        try:
            return replace(
                found, filters=parse_filters(filters, speech_type), speech_type=speech_type
            )
        except ValueError as error:
            raise ValueError("In {{" + written + "}}, " + str(error)) from None

    def _type_of(self, found: Placeholder) -> str:
        if found.source != "argument" or self._schema is None:
            return ""
        slot = reduce(Slot.child, found.path, self._root)
        return slot.speech_type or slot.items.speech_type

    @cached_property
    def _root(self) -> Slot:
        return Slot([self._schema], self._schema or {})

    def _locate(self, name: str) -> Placeholder:
        root, *rest = path = tuple(name.split("."))
        if name == "now":
            return Placeholder(name, "now", ())
        if root in _SERVER_SOURCES and rest:
            _check_server_value(root, rest)
            return Placeholder(name, cast(Source, root), path[1:])
        if root in self._declared:
            return Placeholder(name, "argument", path)
        return Placeholder(name, "fixed" if root in self._fixed else "variable", path)


def list_names(text: str) -> list[str]:
    """The names of the placeholders in this text, without their filters."""
    return [written.partition("|")[0].strip() for written in PLACEHOLDER.findall(text)]


def rename_placeholders(text: str, renames: Mapping[str, str]) -> str:
    """`renames` has parameters' new names by their old ones, and fields' as `to.city`."""

    def rename(found: re.Match[str]) -> str:
        name, bar, filters = found[1].partition("|")
        path = name.strip().split(".")
        if path[1:] and path[0] in _SERVER_SOURCES:
            return found[0]
        for length in range(len(path), 0, -1):
            if new := renames.get(".".join(path[:length])):
                return "{{" + ".".join([new, *path[length:]]) + bar + filters + "}}"
        return found[0]

    return PLACEHOLDER.sub(rename, text)


def _check_server_value(root: str, rest: list[str]) -> None:
    if root == "conversation" and rest != ["id"]:
        raise ValueError("Of the conversation, only {{conversation.id}} exists")
    if root == "user" and rest[0] not in USER_FIELDS:
        raise ValueError(f"user.{rest[0]} doesn't exist: a user has {', '.join(USER_FIELDS)}")
    if root == "user" and rest[0] == "creds" and len(rest) != 2:
        raise ValueError("Name one credential, as in {{user.creds.calendar}}")


def public_user(user: JsonObject) -> JsonObject:
    return {name: value for name, value in user.items() if name not in ("auth_token", "creds")}
