"""From a draft to a tool. A request that is new or changed is saved only once a test has passed."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, record
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.jobs.actions import withdraw_job
from oktivo.jobs.models import Job
from oktivo.jobs.selectors import get_job
from tools_app.actions.links import set_assignments
from tools_app.actions.tool_tests import start_verification, verification_result
from tools_app.actions.tools import create_tool, mark_verified, update_tool
from tools_app.credentials import open_credential
from tools_app.drafts import ToolDraft, discard_draft, get_edited_tool, plan_draft
from tools_app.models import Tool
from tools_app.runtime import Trial
from tools_app.selectors import list_links
from tools_app.validation import ToolPlan, require_revision

_UNVERIFIED = "Please verify the endpoint before saving"

_LONGEST_QUEUED = timedelta(seconds=20)


def start_test(actor: Actor, *, draft: ToolDraft, test_input: Trial) -> None:
    """Notes the job on the draft, which the caller holds with `change_draft`."""
    plan = plan_draft(actor, draft)
    if (job := find_test(actor, draft)) and not job.finished:
        raise Conflict("A test is still running: wait for its answer")
    if has_passed(actor, draft, plan):
        draft.passed = plan.fingerprint
    job = start_verification(actor, plan=plan, test_input=test_input, tool_id=draft.tool_id)
    draft.job_id, draft.tested = job.id, _fingerprint_of_test(plan)


def find_test(actor: Actor, draft: ToolDraft) -> Job | None:
    if not draft.job_id:
        return None
    with suppress(NotFound):
        job = get_job(draft.job_id, actor.id)
        # With no worker it would wait for ever, and keep another test from starting.
        if not job.started_at and timezone.now() - job.created_at > _LONGEST_QUEUED:
            withdraw_job(job)
            job.refresh_from_db()
        return job
    return None


def is_test_stale(draft: ToolDraft, plan: ToolPlan) -> bool:
    return draft.tested != _fingerprint_of_test(plan)


def has_passed(actor: Actor, draft: ToolDraft, plan: ToolPlan) -> bool:
    if not plan.spec.sends:
        return False
    if draft.passed == plan.fingerprint:
        return True
    job = None if is_test_stale(draft, plan) else find_test(actor, draft)
    return bool(job and job.result and verification_result(job)["success"])


def needs_test(plan: ToolPlan, stored: Tool | None) -> bool:
    if stored and stored.spec.sends and plan.spec.sends_the_same_as(stored.spec):
        return plan.spec.sends and plan.credential != open_credential(stored)
    return plan.spec.sends


@action
def save_draft(actor: Actor, *, draft: ToolDraft, untested: bool = False) -> Tool:
    """Saves the tool with its agents. `untested` is for a write that can't safely be tested."""
    stored = get_edited_tool(actor, draft)
    plan = plan_draft(actor, draft, stored)
    if stored:
        require_revision(stored, draft.revision)
    is_passed = has_passed(actor, draft, plan)
    skips_test = needs_test(plan, stored) and not is_passed
    if skips_test and (not untested or plan.spec.effect == "read"):
        raise Invalid(_UNVERIFIED)

    agent_ids = _choose_agents(actor, draft)
    if stored:
        if stored.is_shared:
            # Agents leave first, and join last, since the tool's customer may change in between.
            staying = list_links(actor).filter(tool=stored, agent_id__in=agent_ids)
            kept = list(staying.values_list("agent_id", flat=True))
            set_assignments(actor, tool_id=stored.id, agent_ids=kept)
        tool = update_tool(
            actor, tool_id=stored.id, changes=draft.to_fields(), is_effect_confirmed=True
        )
        if tool.is_shared:
            set_assignments(actor, tool_id=tool.id, agent_ids=agent_ids)
    else:
        tool = create_tool(actor, fields=draft.to_fields(), agent_ids=agent_ids)
    if is_passed:
        mark_verified(actor, tool_id=tool.id, revision=tool.revision)
    if skips_test:
        record(actor, "tool.saved_untested", tool.id, tool.name, customer_id=tool.customer_id)
    discard_draft(actor, draft.id)
    return tool


def _choose_agents(actor: Actor, draft: ToolDraft) -> list[str]:
    """Applies the draft's ticks and unticks to the current links, which others may have changed."""
    linked = list_links(actor).filter(tool_id=draft.tool_id).values_list("agent_id", flat=True)
    opened, ticked = set(draft.opened_agent_ids), set(draft.agent_ids)
    wanted = set(linked) - (opened - ticked) | (ticked - opened)
    return list(list_agents(actor).filter(id__in=wanted).values_list("id", flat=True))


def _fingerprint_of_test(plan: ToolPlan) -> str:
    """A mock's answer says nothing of the endpoint behind it."""
    return plan.fingerprint if plan.spec.sends else f"unsent:{plan.fingerprint}"
