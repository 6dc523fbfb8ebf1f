"""For speed, the call path writes replies and logs as dicts. They must fit their types."""

import pytest
from pydantic import TypeAdapter

from logs_app.models import CallLog
from oktivo.core.results import CallReply
from oktivo.web.api.logs import LogReply
from tests.support.tenants import data
from tools_app.runtime import TrialReply


@pytest.mark.parametrize(
    "fields", [{}, {"logBodies": False}, {"method": "POST", "requiresConfirmation": True}]
)
def test_a_call_and_its_log_have_only_their_declared_fields(fields, api, agent, endpoint):
    api.add_tool(endpoint.url, agent, **fields)

    reply = TypeAdapter(CallReply).validate_python(api.invoke(agent, {}, conversationId="c1"))
    log = data(api.get(f"/dynamic-tool-logs/{reply['logId']}"))

    assert ("confirmation" in reply) == ("requiresConfirmation" in fields)
    assert LogReply.parse(log).outcome == reply["outcome"]
    assert CallLog.unscoped.get(id=reply["logId"]).detail.keys() <= log.keys()


def test_a_tools_test_answers_with_every_declared_field(api, agent, endpoint):
    tool = api.add_tool(endpoint.url, agent)

    sent = api.post(f"/shared-tools/{tool['toolId']}/test", json={"arguments": {}}).json()

    assert TypeAdapter(TrialReply).validate_python(sent)["response"]["status"] == 200
    assert "confirmation" not in sent
