"""`responseFields` limits what the model sees of an MCP error, but not of an error status."""

import pytest

from oktivo.core.content import Content
from oktivo.core.mcp.results import read_result
from oktivo.core.redaction import Redactor
from oktivo.core.replies import ReplyShaper
from oktivo.core.results import CallFailure
from oktivo.core.spec import ToolSpec
from tests.support.tenants import schema

REASONS = {"error": {"code": "taken"}, "data": {"message": "Try later"}, "day": ["Not a weekday"]}
REPLY = {**REASONS, "holder": {"name": "Grace Hopper"}, "next": "Friday"}
FIELDS = {"responseFields": {"free": "next", "id": "id"}, "parameterSchema": schema(day="string")}


def test_a_refusals_body_reaches_the_model_whole(api, agent, endpoint):
    api.add_tool(endpoint.url, agent, **FIELDS)
    endpoint.reply(REPLY, status=409)
    assert api.invoke(agent)["result"]["response"] == REPLY


def test_an_mcp_tools_error_gives_only_the_reasons_and_the_picked_fields():
    shaper = ReplyShaper(ToolSpec.parse({"toolName": "t", "toolDescription": "T", **FIELDS}))
    answer = Content({"result": {"isError": True, "structuredContent": REPLY}}, True)
    with pytest.raises(CallFailure) as refusal:
        read_result(200, answer, Redactor(), narrow=shaper.narrow)
    assert refusal.value.explanation == {**REASONS, "free": "Friday"}
