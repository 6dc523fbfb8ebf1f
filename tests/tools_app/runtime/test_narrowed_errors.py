"""`responseFields` limits what the model sees of an error too."""

import pytest

from oktivo.core.mcp.results import read_result
from oktivo.core.redaction import Redactor
from oktivo.core.replies import Content, ReplyShaper
from oktivo.core.results import CallFailure
from oktivo.core.spec import ToolSpec
from tests.support.tenants import schema

REASONS = {"error": {"code": "taken"}, "data": {"message": "Try later"}, "day": ["Not a weekday"]}
REPLY = {**REASONS, "holder": {"name": "Grace Hopper"}, "next": "Friday"}
FIELDS = {"responseFields": {"free": "next", "id": "id"}, "parameterSchema": schema(day="string")}


@pytest.mark.parametrize("status", [409, 401])
def test_an_error_status_gives_only_the_reasons_and_the_picked_fields(api, agent, endpoint, status):
    api.add_tool(endpoint.url, agent, **FIELDS)
    endpoint.reply(REPLY, status=status)
    result = api.invoke(agent)
    assert "Grace" not in str(result)
    assert all(each in str(result["result"]) for each in ("taken", "later", "weekday", "Friday"))
    assert api.log(result)["response"]["body"] == REPLY


def test_so_does_an_mcp_tools_error():
    shaper = ReplyShaper(ToolSpec.parse({"toolName": "t", "toolDescription": "T", **FIELDS}))
    answer = Content({"result": {"isError": True, "structuredContent": REPLY}}, True)
    with pytest.raises(CallFailure) as refusal:
        read_result(200, answer, Redactor(), narrow=shaper.narrow)
    assert refusal.value.explanation == {**REASONS, "free": "Friday"}
