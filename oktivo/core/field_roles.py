"""What a field of a spec means to the rest of Oktivo, said on the field with `Annotated`."""

from dataclasses import dataclass
from enum import Enum, auto

from pydantic.alias_generators import to_snake

from oktivo.core.api_model import ApiModel


class FieldRole(Enum):
    # Decides the bytes that leave us, so a change makes a passed test stale.
    SENT = auto()
    # May hold placeholders. A parameter's rename rewrites it, and history masks secrets in it.
    TEMPLATE = auto()
    # Holds JMESPath, which may have placeholders. A parameter's rename rewrites it.
    EXPRESSION = auto()
    # Text that the tool list is searched by.
    SEARCHED = auto()
    # Goes back to its default when a cURL command is pasted over the request.
    RESET_BY_PASTE = auto()
    # Goes back to its default when the wizard turns a tool into one with no endpoint.
    NEEDS_ENDPOINT = auto()
    # Of an agent: a published version doesn't freeze it.
    LIVE = auto()
    # Of an agent: tools still run in a release that can't read its value.
    NOT_ABOUT_TOOLS = auto()
    # Of an agent's body in the API: a new agent that is sent none of these has no tools.
    GIVES_TOOLS = auto()


@dataclass(frozen=True, slots=True)
class Label:
    """What a diff calls the field, where its name in words won't do."""

    text: str


def fields_with(model: type[ApiModel], role: FieldRole) -> tuple[str, ...]:
    """Their names in JSON, in the order of the model."""
    fields = model.model_fields.items()
    return tuple(field.alias or name for name, field in fields if role in field.metadata)


def label_of(json_name: str, *models: type[ApiModel]) -> str:
    labels = (
        mark.text
        for model in models
        for name, field in model.model_fields.items()
        if (field.alias or name) == json_name
        for mark in field.metadata
        if isinstance(mark, Label)
    )
    return next(labels, to_snake(json_name).replace("_", " ").capitalize())
