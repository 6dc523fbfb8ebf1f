"""Reads what was stored by this release, an older one or, in a rolling upgrade, a newer one.

A missing field takes its default, and an unknown one is kept for the release that knows it. The
writer lists the fields that differ from their defaults. A reader that can't understand one of those
might skip a safeguard, so it must not act on the record.
"""

import dataclasses
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from oktivo.core.agent import AgentSpec
from oktivo.core.api_model import ApiModel
from oktivo.core.auth import Auth
from oktivo.core.errors import Conflict
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec

T = TypeVar("T")
S = TypeVar("S", bound=ApiModel)

_IN_USE = "$inUse"


class Stored(dict[str, Any]):
    """Every field that this release knows, each with a valid value."""

    def __init__(self, known: JsonObject, unread: JsonObject, needed: frozenset[str]) -> None:
        super().__init__(known)
        # The fields that weren't understood in full, as they were stored.
        self.unread = unread
        # The unread fields that the record can't safely be used without.
        self.needed = needed

    def __del__(self) -> None:
        """Lets other threads run while thousands of rows are freed, as only Python code does."""


class StoredModel(Generic[S]):
    """Reads and writes one model's stored form. `stand_ins` replace unreadable required fields."""

    def __init__(self, model: type[S], **stand_ins: str) -> None:
        self._model, self._stand_ins = model, stand_ins

    @cached_property
    def _defaults(self) -> JsonObject:
        return self._model.parse(self._stand_ins).to_json()

    def write(self, fields: JsonObject) -> JsonObject:
        in_use = {
            name for name, usual in self._defaults.items() if fields.get(name, usual) != usual
        }
        unread = fields.unread if isinstance(fields, Stored) else {}
        return {**fields, **unread, _IN_USE: sorted(in_use | needed_fields(fields))}

    def open(self, subject: str, stored: JsonObject) -> S:
        """Reads a record in order to act on it.

        Raises `Conflict` if a needed field is unreadable.
        """
        fields = self.read(stored)
        require_readable(subject, fields)
        return self._model.model_validate(fields)

    def read(self, stored: JsonObject) -> Stored:
        fields: JsonObject = {**self._stand_ins, **stored}
        in_use = fields.pop(_IN_USE, ())
        unread: JsonObject = {}
        needed: set[str] = set()
        while True:
            try:
                known = self._model.model_validate(fields).to_json()
                return Stored(known, unread, frozenset(needed))
            except ValidationError as error:
                problem = error.errors()[0]
            if not problem["loc"]:
                # A rule across several fields failed, so none of them can be trusted.
                needed = stored.keys() - {_IN_USE}
                return Stored(self._defaults, {n: stored[n] for n in needed}, frozenset(needed))
            name, *inner = problem["loc"]
            name = str(name)
            unread[name] = stored[name]
            if problem["type"] != "extra_forbidden":
                needed.add(name)
                del fields[name]
                fields = {**self._stand_ins, **fields}
            elif inner:
                holder = fields[name] = deepcopy(fields[name])
                for step in inner[:-1]:
                    holder = holder[step]
                if holder.pop(inner[-1]) and name in in_use:
                    needed.add(name)
            else:
                del fields[name]
                if name in in_use:
                    needed.add(name)


STORED_TOOL = StoredModel(ToolSpec, toolName="unreadable", toolDescription="Unreadable")
STORED_AGENT = StoredModel(AgentSpec, name="Unreadable")
STORED_AUTH = StoredModel(Auth)


def needed_fields(fields: JsonObject) -> frozenset[str]:
    """The stored fields that are in use, and that this release can't read."""
    return fields.needed if isinstance(fields, Stored) else frozenset()


def explain_unreadable(subject: str, names: frozenset[str]) -> str:
    return (
        f"{subject} has settings that this release of Oktivo can't read: "
        f"{', '.join(sorted(names))}. Finish the upgrade to the release that saved them"
    )


def require_readable(subject: str, fields: JsonObject) -> None:
    if names := needed_fields(fields):
        raise Conflict(explain_unreadable(subject, names))


def keep_unread(before: JsonObject, after: JsonObject) -> JsonObject:
    """Returns `after` plus the unreadable fields of `before`, except those that it changes."""
    if not isinstance(before, Stored):
        return after
    changed = {name for name, value in after.items() if value != before.get(name)}
    unread = {name: value for name, value in before.unread.items() if name not in changed}
    return Stored(after, unread, before.needed - changed)


def read_record(record: type[T], stored: Mapping[str, Any]) -> T:
    """Reads a short-lived dataclass. Any field that is added to one needs a default."""
    names = {field.name for field in dataclasses.fields(record)}  # type: ignore[arg-type]
    return record(**{name: value for name, value in stored.items() if name in names})
