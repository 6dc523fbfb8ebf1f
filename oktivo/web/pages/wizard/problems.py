"""The problems that keep a draft from being saved, and the step on which to fix each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from oktivo.core.errors import Forbidden, Invalid, NotFound
from oktivo.web.pages.labels import reword
from oktivo.web.pages.wizard.inputs import Input, explain_unread
from oktivo.web.pages.wizard.parameters import find_undescribed_row
from oktivo.web.pages.wizard.steps import Step, list_steps
from tools_app.actions.tools import NAME_TAKEN
from tools_app.drafts import ToolDraft, plan_draft
from tools_app.models import Tool
from tools_app.selectors import list_tools
from tools_app.validation import ToolPlan


@dataclass(frozen=True, slots=True)
class Problem:
    step: Step
    # The input that it belongs beside, or else the field as the refusal named it.
    name: str
    text: str
    # The row of the parameter builder that lacks its description.
    undescribed_row: int | None = None


def check_draft(
    actor: Actor, draft: ToolDraft, stored: Tool | None = None
) -> tuple[ToolPlan | None, list[Problem]]:
    """Returns the plan if the draft has no problems. Problems come in the order of the steps."""
    steps = list_steps(draft)

    # Inputs take queries to build, and only a problem needs them.
    @cache
    def inputs_of(step: Step) -> list[Input]:
        return step.list_inputs(actor, draft)

    inputs = [each for step in steps for each in inputs_of(step)] if draft.unread else []
    plan, errors = None, _list_own_errors(actor, draft, inputs)
    try:
        plan = plan_draft(actor, draft, stored)
    except Invalid as refusal:
        errors = {**(refusal.errors or {"": [refusal.message]}), **errors}
    except (Forbidden, NotFound) as refusal:
        is_of_parent = refusal.message == "Tool not found"
        errors["parentToolId" if is_of_parent else "auth"] = [refusal.message]
    problems = [
        Problem(
            *_place(path, steps, inputs_of), reword(text), find_undescribed_row(draft.values, text)
        )
        for path, texts in errors.items()
        for text in texts
    ]
    problems.sort(key=lambda problem: steps.index(problem.step))
    return (None if problems else plan), problems


def _list_own_errors(
    actor: Actor, draft: ToolDraft, inputs: Sequence[Input]
) -> dict[str, list[str]]:
    errors = {name: [problem] for name, problem in explain_unread(draft, inputs).items()}
    values = draft.values
    if not draft.tool_id and not draft.chosen_effect:
        errors["effect"] = ["Say whether it changes anything, so that no change is made twice"]
        if "effect" in draft.fields:
            errors["effect"] = [f"It is now a {values['method']}. Say whether it changes anything"]
    name = values["toolName"].replace("\0", "")
    namesakes = list_tools(actor).filter(name=name, agent=values.get("agentId"))
    if namesakes.exclude(id=draft.tool_id).exists():
        errors["toolName"] = [NAME_TAKEN]
    if customer_id := values.get("customerUID"):
        others = list_agents(actor).filter(id__in=draft.agent_ids).exclude(customer_id=customer_id)
        if other := others.first():
            errors["customerUID"] = [
                f"{other.name} belongs to another customer. Untick it, or change “Belongs to”"
            ]
    return errors


def _place(
    path: str, steps: list[Step], inputs_of: Callable[[Step], list[Input]]
) -> tuple[Step, str]:
    for step in steps:
        for each in inputs_of(step):
            if any(f"{path}.".startswith(f"{name}.") for name in (each.name, *each.covers)):
                return step, each.name
    return next(step for step in steps if step.name == "settings"), path
