"""Tests of saved tools, and of unsaved ones, which the API calls verification."""

from datetime import timedelta

from agents_app.models import Agent
from agents_app.selectors import live_agents
from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.auth import Credential
from oktivo.core.errors import Conflict, Invalid, Unavailable
from oktivo.core.spec import ToolSpec
from oktivo.core.stored import STORED_AUTH, STORED_TOOL
from oktivo.jobs.actions import enqueue, withdraw_job
from oktivo.jobs.models import Job
from oktivo.jobs.selectors import wait_for_job
from tools_app.actions.tools import mark_verified
from tools_app.bindings import fill_slot
from tools_app.models import Tool
from tools_app.runtime import (
    CompiledTool,
    Trial,
    TrialReply,
    compile_tool,
    resolve_test_owner,
    send_tool_test,
    signs_as_customer,
)
from tools_app.validation import ToolPlan

VERIFY_JOB = "tool.verify"

_TIME_TO_START = timedelta(seconds=15)


def run_tool_test(actor: Actor, *, tool: Tool, test_input: Trial) -> TrialReply:
    actor.require(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
    agent, customer_id = resolve_test_owner(actor, test_input, tool.agent, tool.customer_id)
    _require_agent(tool.spec, agent)
    result = send_tool_test(
        actor.organization_id, customer_id, agent, compile_tool(tool, agent), test_input
    )
    if result["success"] and not tool.spec.mock:
        mark_verified(actor, tool_id=tool.id, revision=tool.revision)
    return result


def start_verification(
    actor: Actor, *, plan: ToolPlan, test_input: Trial, tool_id: str = ""
) -> Job:
    """Queues a test of an unsaved plan. The job's owner is the actor's id."""
    agent, customer_id = resolve_test_owner(actor, test_input, plan.agent, plan.customer_id)
    _require_agent(plan.spec, agent)
    spec, credential, is_members = plan.spec, plan.credential, bool(actor.customer_id)
    if agent and spec.uses_slot:
        try:
            spec, connection = fill_slot(spec, agent, is_approved=plan.is_approved)
        except Conflict as refusal:
            raise Invalid(refusal.message) from None
        credential, is_members = connection.open(), is_members or connection.is_url_set_by_member
    order = {
        "organizationId": actor.organization_id,
        "customerId": customer_id,
        "agentId": agent.id if agent else "",
        "toolId": tool_id,
        "isShared": plan.agent is None,
        "isMembers": is_members,
        "spec": STORED_TOOL.write(spec.to_json()),
        "auth": credential and STORED_AUTH.write(credential.auth.whole()),
        "origins": credential and sorted(credential.origins),
        "trial": test_input.to_json(),
    }
    return enqueue(VERIFY_JOB, encrypt(order), owner=actor.id)


def _require_agent(spec: ToolSpec, agent: Agent | None) -> None:
    if spec.uses_slot and agent is None:
        problem = (
            f"Choose an agent to test as: its connection fills the slot {spec.connection_slot}"
        )
        raise Invalid.about("agentId", problem)


def verify_tool(
    actor: Actor, *, plan: ToolPlan, test_input: Trial, tool_id: str = ""
) -> TrialReply:
    job = start_verification(actor, plan=plan, test_input=test_input, tool_id=tool_id)
    job = wait_for_job(job, _TIME_TO_START.total_seconds())
    if not job.finished:
        # A write that is still queued must not fire once nobody is watching.
        if withdraw_job(job):
            raise Unavailable("No worker took the test, so nothing was sent. Is one running?")
        job = wait_for_job(job, plan.spec.timeout_ms / 1000 + 5)
    return verification_result(job)


def verification_result(job: Job) -> TrialReply:
    if not job.result:
        raise Unavailable(job.error or "The test didn't finish, and may have been sent")
    result: TrialReply = decrypt(job.result)
    return result


def run_verification(job: Job) -> str:
    order = decrypt(job.payload)
    # The job's payload holds secrets, and is never needed again.
    Job.unscoped.filter(id=job.id).update(payload=None)
    if job.started_at and job.started_at - job.created_at > _TIME_TO_START:
        raise Unavailable("No worker took the test in time, so nothing was sent")
    agent = live_agents().filter(id=order["agentId"]).first()
    spec = STORED_TOOL.open("This tool", order["spec"])
    tool = CompiledTool(
        spec,
        order["toolId"],
        order["isShared"],
        order["auth"]
        and Credential(
            STORED_AUTH.open("The credential", order["auth"]), frozenset(order["origins"])
        ),
        agent.spec.tool_callback_url if agent else "",
        signs_as_customer(order["isMembers"], spec.kind, agent),
    )
    test_input = Trial.model_validate(order["trial"], extra="ignore")
    return encrypt(
        send_tool_test(order["organizationId"], order["customerId"], agent, tool, test_input)
    )
