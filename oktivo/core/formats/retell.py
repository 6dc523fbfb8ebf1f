"""Retell's custom functions."""

from pydantic import Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import CalledName, ForeignModel, describe_function
from oktivo.core.formats.platforms import KEY_HEADERS, bare_root, platform_timeout_ms
from oktivo.core.formats.schemas import inline_refs
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.spec import ToolSpec


class PhoneCall(ForeignModel):
    call_id: ForeignId | None = None
    direction: str | None = None
    from_number: ForeignId | None = None
    to_number: ForeignId | None = None
    transcript_object: Json = Field(default=None, repr=False)

    @property
    def caller_number(self) -> str | None:
        """The number of the person on the line, whoever dialled."""
        return self.to_number if self.direction == "outbound" else self.from_number


class FunctionRequest(ForeignModel):
    name: CalledName
    args: Json = None
    call: PhoneCall | None = Field(default=None, description="Its call_id is the conversation")


def define(spec: ToolSpec, url: str) -> JsonObject:
    parameters = bare_root(inline_refs(spec.parameter_schema))
    tool = {
        "type": "custom",
        **describe_function(spec, "parameters", parameters),
        "url": url,
        "method": "POST",
        "headers": KEY_HEADERS,
        "args_at_root": False,
        "timeout_ms": platform_timeout_ms(spec),
        "speak_after_execution": True,
        "speak_during_execution": False,
    }
    if line := spec.messages.get("start"):
        tool["speak_during_execution"] = True
        tool |= {"execution_message_type": "static_text", "execution_message_description": line}
    return tool
