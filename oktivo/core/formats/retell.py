"""Retell's custom functions."""

from collections.abc import Collection

from pydantic import Field

from oktivo.core.api_model import ForeignId
from oktivo.core.formats.calls import CalledName, ForeignModel, describe_function
from oktivo.core.formats.platforms import KEY_HEADERS, platform_timeout_ms, waiting_url
from oktivo.core.formats.roots import plain_root
from oktivo.core.formats.schemas import inline_refs
from oktivo.core.jsonvalue import Json, JsonObject, dump_json
from oktivo.core.results import CallResult
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result

# Retell cuts a longer body wherever the limit falls, and tells the model nothing of it.
_LONGEST_RESULT = 15_000
_LONGEST_VERDICT = 1000
CUT_NOTE = f"The model got less than this: Retell takes {_LONGEST_RESULT:,} bytes of a result"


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


class CallEvent(ForeignModel):
    """The inbound-call webhook's request, or a later event of the call."""

    event: str
    call_inbound: PhoneCall | None = None
    call: PhoneCall | None = None


def export(specs: Collection[ToolSpec], url: str) -> list[JsonObject]:
    return [_define(spec, url) for spec in specs]


def fits(result: Json) -> bool:
    return len(dump_json(result)) <= _LONGEST_RESULT


def answer_start(variables: JsonObject) -> JsonObject:
    return {"call_inbound": {"dynamic_variables": variables}}


def answer(result: CallResult) -> Json:
    """The result within Retell's limit. What says how the call ended stays whole, and first."""
    told = result.result
    if fits(told):
        return told
    head = {}
    if isinstance(told, dict):
        verdict = ("alreadyDone",) if result.success else ("error", "message")
        head = {
            key: told[key]
            for key in verdict
            if key in told and len(dump_json(told[key])) <= _LONGEST_VERDICT
        }
        told = {key: value for key, value in told.items() if key not in head}
    cut = cut_result(told, _LONGEST_RESULT - len(dump_json(head)))
    return {**head, **cut, **head} if head else cut


def _define(spec: ToolSpec, url: str) -> JsonObject:
    root = inline_refs(plain_root(spec.parameter_schema))
    parameters = {key: root[key] for key in root if key in ("type", "properties", "required")}
    tool = {
        "type": "custom",
        **describe_function(spec, "parameters", parameters),
        "url": waiting_url(url, spec),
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
