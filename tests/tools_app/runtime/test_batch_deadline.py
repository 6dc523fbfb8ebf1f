"""A batch whose caller listens only for so long."""

from oktivo.core.checks import parse_tool
from oktivo.core.formats import vapi
from tests.support.tenants import schema
from tools_app.runtime import Call, invoke_batch
from tools_app.runtime.process import run_sync


def test_a_write_that_might_end_too_late_is_put_off_with_all_after_it(tenant, api, agent, endpoint):
    slot, actor = schema(slot="integer"), tenant.actor
    api.add_tool(endpoint.url, agent, parameterSchema=slot, timeoutMs=30_000)
    api.add_tool(endpoint.url, agent, toolName="note", timeoutMs=5000)

    async def run(runtime):
        asked = [("book", {"slot": 1}), ("book", {"slot": 2}), ("note", {})]
        calls = [Call(*call, conversation_id="c") for call in asked]
        toolbox = await runtime.catalog.toolbox(actor, agent)
        return await invoke_batch(runtime, toolbox, calls, seconds=30)

    first, *others = run_sync(run)
    assert (first.success, len(endpoint.requests)) == (True, 1)
    for result in others:
        assert (result.ending.outcome, result.ending.error) == ("failed", "earlier_call_waiting")
        assert "Call it again" in str(result.result)
    assert api.invoke(agent, {"slot": 2}, conversationId="c")["success"]
    assert [request.json() for request in endpoint.requests] == [{"slot": 1}, {"slot": 2}]


def test_vapi_is_answered_after_a_tools_deadline_and_before_its_own():
    spec = parse_tool({"toolName": "book", "toolDescription": "Books", "mock": True})
    [exported] = vapi.export([spec], "")
    seconds = vapi.seconds_to_answer([spec])
    assert spec.timeout_ms / 1000 < seconds < exported["server"]["timeoutSeconds"]
