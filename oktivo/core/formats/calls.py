"""What every format shares: a model's call as it was sent, and a result as text."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict

from oktivo.core.api_model import ApiModel, ForeignId
from oktivo.core.formats.roots import describe_rules, plain_root
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec


def fit_name(name: str) -> str:
    """Makes a model's made-up tool name usable, so that it hears "no such tool" and not a 400."""
    return name[:200].replace("\0", "\ufffd")


CalledName = Annotated[str, AfterValidator(fit_name)]


class ForeignModel(ApiModel):
    """Someone else's JSON, in their spelling. They add keys without notice."""

    model_config = ConfigDict(extra="ignore", alias_generator=None)


class ModelCall(ForeignModel):
    """A tool call from a model. Each format's subclass says where its parts are."""

    id: ForeignId | None = None
    name: CalledName
    arguments: Json = None


def describe_function(
    spec: ToolSpec, schema_key: str, schema: JsonObject | None = None
) -> JsonObject:
    """Given no schema, the stored one with a plain root."""
    rules = describe_rules(spec.parameter_schema)
    return {
        "name": spec.tool_name,
        "description": f"{spec.tool_description}\n\n{rules}" if rules else spec.tool_description,
        schema_key: schema or plain_root(spec.parameter_schema),
    }


def result_text(result: CallResult) -> str:
    """A result as text. It is never empty, which some clients treat as an error."""
    told = result.result
    return told if isinstance(told, str) and told.strip() else json_text(told)
