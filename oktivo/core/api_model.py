"""The base of everything that users send as JSON: frozen, camelCase, and strict about names."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_serializer,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject, as_text

_PROBLEMS_SHOWN = 20


def _refuse_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Remove the NUL character")
    return text


def _number_as_text(value: object) -> object:
    return as_text(value) if isinstance(value, int | float) else value


# Text that is stored in or compared with a column, where PostgreSQL can't hold a NUL.
_NO_NUL = AfterValidator(_refuse_nul)
NUMBERS_AS_TEXT = BeforeValidator(_number_as_text)

Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200), _NO_NUL]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), _NO_NUL
]
Paragraph = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000), _NO_NUL]
Url = Annotated[str, StringConstraints(strip_whitespace=True, max_length=8000), _NO_NUL]
# An id of the caller's own making, such as a call's or a conversation's.
ForeignId = Annotated[str, StringConstraints(max_length=200), _NO_NUL, NUMBERS_AS_TEXT]


class ApiModel(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: to_camel(name).replace("Uid", "UID"),
        serialize_by_alias=True,
        hide_input_in_errors=True,
        # A process never uses most models, and building them all slows its start.
        defer_build=True,
    )

    @classmethod
    def parse(cls, fields: object, *, within: str = "") -> Self:
        """Raises `Invalid`, naming each field. `within` is the field that holds this model."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = [_explain(found, within) for found in error.errors()[:_PROBLEMS_SHOWN]]
        errors = {field: texts for problem in problems for field, texts in problem.errors.items()}
        raise Invalid(problems[0].message, errors)

    def to_json(self) -> JsonObject:
        return self.model_dump(mode="json")


class ReplyModel(ApiModel):
    """A reply: both its schema in the OpenAPI document and the source of its JSON names.

    Build one with `model_construct`, which mypy checks. Validation would hold stored data to
    today's rules for input, and one old row would then fail a whole list.
    """

    @model_serializer
    def _given_fields(self) -> JsonObject:
        """A field that was not given is left out, whatever its default."""
        given, values = self.model_fields_set, self.__dict__
        fields = type(self).model_fields.items()
        return {field.alias or name: values[name] for name, field in fields if name in given}


def json_names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def without(fields: Mapping[str, Any], names: frozenset[str]) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in names}


def _explain(error: ErrorDetails, within: str) -> Invalid:
    field = ".".join(str(part) for part in (within, *error["loc"]) if part not in ("", "[key]"))
    is_blank = error["type"] == "string_type" and error["input"] is None
    if error["type"] in ("missing", "string_too_short", "too_short") or is_blank:
        return Invalid.missing(field)
    problem = {
        "extra_forbidden": "There is no such field",
        "model_type": "Input should be an object",
        "dict_type": "Input should be an object",
        "tuple_type": "Input should be a list",
    }.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return Invalid.about(field, problem) if field else Invalid(problem)
