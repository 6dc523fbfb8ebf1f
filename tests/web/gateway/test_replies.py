"""For speed, the call path writes replies and logs as dicts. They must fit their types."""

import pytest

from logs_app.models import CallLog
from oktivo.web.api.logs import LogReply
from oktivo.web.api.tool_models import TrialReply
from oktivo.web.gateway.rest import CallReply
from tests.support.tenants import data


@pytest.mark.parametrize(
    "fields", [{}, {"logBodies": False}, {"method": "POST", "requiresConfirmation": True}]
)
def test_a_call_and_its_log_have_only_their_declared_fields(fields, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, **fields)

    reply = CallReply.parse(api.invoke(agent, {}, conversationId="c1"))
    log = data(api.get(f"/dynamic-tool-logs/{reply.log_id}"))

    assert (reply.confirmation is not None) == ("requiresConfirmation" in fields)
    assert LogReply.parse(log).outcome == reply.outcome
    assert CallLog.unscoped.get(id=reply.log_id).detail.keys() <= log.keys()


def test_a_tools_test_answers_with_every_declared_field(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent)

    sent = api.post(f"/shared-tools/{tool['toolId']}/test", json={"arguments": {}}).json()

    assert TrialReply.parse(sent).response["status"] == 200
    assert "confirmation" not in sent
