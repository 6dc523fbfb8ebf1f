"""`{{name}}` in a template: parsed once, filled in one pass, and never expanded again."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Final, Literal, cast

from oktivo.core.jsonvalue import Json, JsonObject, as_text
from oktivo.core.results import CallFailure

Source = Literal["argument", "fixed", "variable", "user", "saved", "secrets", "conversation", "now"]
# Where each source's placeholders are looked up during one call.
Values = dict[Source, Json]

PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z0-9_-]+)*) *\}\}")
USER_FIELDS = ("id", "name", "email", "role", "company", "auth_token", "data", "creds")
# An optional argument that the model left out. Its key, header or pair is left out too.
ABSENT: Final = object()

_SERVER_SOURCES = ("user", "saved", "secrets", "conversation")


@dataclass(frozen=True, slots=True)
class Placeholder:
    name: str
    source: Source
    path: tuple[str, ...]

    @property
    def is_user_secret(self) -> bool:
        return self.source == "user" and self.path[0] in ("auth_token", "creds")

    @property
    def is_secret(self) -> bool:
        return self.source == "secrets" or self.is_user_secret

    def look_up(self, values: Values) -> Json:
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
    """Parses one tool's templates, and remembers the placeholders that it met."""

    def __init__(self, declared: Collection[str], fixed: Collection[str]) -> None:
        self._declared, self._fixed = declared, fixed
        self.found: list[Placeholder] = []

    def parse(self, text: str, literal: Callable[[str], str] = str) -> Template:
        """Raises `ValueError` for a server value that doesn't exist."""
        parts = tuple(
            self._placeholder(piece) if index % 2 else literal(piece)
            for index, piece in enumerate(PLACEHOLDER.split(text))
            if piece
        )
        placeholders = tuple(part for part in parts if isinstance(part, Placeholder))
        self.found += placeholders
        return Template(parts, placeholders)

    def _placeholder(self, name: str) -> Placeholder:
        root, *rest = path = tuple(name.split("."))
        if name == "now":
            return Placeholder(name, "now", ())
        if root in _SERVER_SOURCES and rest:
            _check_server_value(root, rest)
            return Placeholder(name, cast(Source, root), path[1:])
        if root in self._declared:
            return Placeholder(name, "argument", path)
        return Placeholder(name, "fixed" if root in self._fixed else "variable", path)


def rename_placeholders(text: str, renames: Mapping[str, str]) -> str:
    """`renames` has parameters' new names by their old ones."""

    def rename(found: re.Match[str]) -> str:
        root, dot, rest = found[1].partition(".")
        if root not in renames or (dot and root in _SERVER_SOURCES):
            return found[0]
        return "{{" + renames[root] + dot + rest + "}}"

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
