"""Testing a tool, saved or not. It really sends, and is logged like any call."""

import secrets

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import only_customer
from oktivo.core.agent import AgentSpec, Context
from oktivo.core.api_model import Name
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.results import CallReply
from tools_app.access import may_have
from tools_app.runtime.invocation import invoke_run, start_run
from tools_app.runtime.log_entry import describe
from tools_app.runtime.process import Runtime, run_sync
from tools_app.runtime.run import Call
from tools_app.runtime.toolbox import CompiledTool, Toolbox, pack_toolbox
from tools_app.selectors import require_tools


class Trial(Context):
    arguments: Json = None
    agent_id: Name | None = None
    saved: JsonObject | None = None


class TrialReply(CallReply):
    request: JsonObject | None
    response: JsonObject | None
    reason: str
    notes: list[str]


def resolve_test_owner(
    actor: Actor, test: Trial, owner: Agent | None, customer_id: str | None
) -> tuple[Agent | None, str]:
    """The agent, if any, and the customer to run a test as. `owner` is an inline tool's agent."""
    agent_id = test.agent_id or (owner.id if owner else actor.agent_id)
    if agent_id is None:
        customer = None if customer_id else only_customer(actor)
        return None, customer_id or (customer.id if customer else "")
    agent = get_agent(actor, agent_id)
    require_tools(agent)
    if not may_have(agent, customer_id):
        raise Invalid.about("agentId", "This agent belongs to another customer than the tool")
    return agent, agent.customer_id


def send_tool_test(
    organization_id: str, customer_id: str, agent: Agent | None, tool: CompiledTool, test: Trial
) -> TrialReply:
    """Returns the call's result, with the masked `request` and `response`."""
    spec = agent.spec if agent else AgentSpec.parse({"name": "Test"})
    name, agent_id = tool.spec.tool_name, agent.id if agent else ""
    toolbox = pack_toolbox(organization_id, customer_id, agent_id, spec, {name: tool}).unnarrowed()
    call_id = f"tool_test_{secrets.token_hex(8)}"
    call = Call(
        name,
        test.arguments,
        call_id,
        # A conversation of its own, so that `{{conversation.id}}` has a value.
        conversation_id=call_id,
        user=test.user_fields,
        variables=test.variables or {},
        source="test",
        saved=test.saved or {},
    )
    return run_sync(lambda runtime: _invoke_and_describe(runtime, toolbox, call))


async def _invoke_and_describe(runtime: Runtime, toolbox: Toolbox, call: Call) -> TrialReply:
    run = start_run(runtime, toolbox, call)
    result = await invoke_run(run)
    shown = describe(run, result.ending)
    return TrialReply(
        **result.to_json(),
        request=shown["request"],
        response=shown["response"],
        reason=shown["reason"],
        notes=run.notes,
    )
