"""Model fields that behave the same on SQLite and PostgreSQL."""

import re
from typing import Any

from django.db import models
from django.db.models import lookups

from oktivo.core.jsonvalue import Json, json_text, parse_stored
from oktivo.core.stored import StoredModel


class JsonTextField(models.Field[Any, Any]):
    """JSON kept as text: PostgreSQL's jsonb reorders keys and refuses NUL characters."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else parse_stored(value)

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None else json_text(value)


@models.Field.register_lookup
class IContains(lookups.IContains):
    """SQLite's LIKE ignores the case of A to Z only, so "élise" wouldn't find "Élise"."""

    def as_sqlite(self, *args: Any) -> Any:
        if isinstance(self.rhs, str) and not self.rhs.isascii():
            return lookups.IRegex(self.lhs, re.escape(self.rhs)).as_sql(*args)
        return self.as_sql(*args)


class StoredModelField(JsonTextField):
    """A model's fields as JSON, read as this release knows them whichever release stored them."""

    def __init__(self, stored_model: StoredModel[Any]) -> None:
        super().__init__(default=dict)
        self.stored_model = stored_model

    def deconstruct(self) -> Any:
        # A migration must see the JSON as it is, and not as a later release reads it.
        name, _, args, kwargs = super().deconstruct()
        return name, "oktivo.db.fields.JsonTextField", args, kwargs

    def clone(self) -> Any:
        return JsonTextField(default=dict)

    def from_db_value(self, value: str | None, *_: object) -> Json:
        return None if value is None else self.stored_model.read(parse_stored(value))

    def get_prep_value(self, value: Json) -> str | None:
        return super().get_prep_value(value and self.stored_model.write(value))
