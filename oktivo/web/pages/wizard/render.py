"""Drawing one step of the wizard from its draft."""

from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_hex
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from pydantic.alias_generators import to_snake

from agents_app.models import Agent
from agents_app.selectors import list_agent_names
from oktivo.accounts.access import Actor
from oktivo.core.checks import missing_variables
from oktivo.core.errors import Invalid, Unavailable
from oktivo.core.importers import CurlImport
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import origin_of
from oktivo.web.pages.agent_picker import agents_field
from oktivo.web.pages.base import ActorRequest
from oktivo.web.pages.forms import Form, errors_onto
from oktivo.web.pages.rows import Rows
from oktivo.web.pages.tool_types import tool_type_of
from oktivo.web.pages.wizard.credentials import auth_form
from oktivo.web.pages.wizard.preview import offer_variables, preview_draft
from oktivo.web.pages.wizard.problems import Problem, check_draft
from oktivo.web.pages.wizard.replies import offer_fields, present_result
from oktivo.web.pages.wizard.steps import EFFECTS, Step, list_steps
from oktivo.web.pages.wizard.test_form import ToolTestForm
from tools_app.actions.drafts import find_test, has_passed, is_test_stale, needs_test
from tools_app.actions.tool_tests import verification_result
from tools_app.drafts import ToolDraft, get_edited_tool, list_own_changes, list_unfinished_drafts
from tools_app.edit_check import check_edit
from tools_app.models import Tool
from tools_app.validation import ToolPlan
from tools_app.versions import list_pinned_agents


@dataclass(slots=True)
class WizardRequest:
    """One request to one step."""

    request: ActorRequest
    draft: ToolDraft
    step: Step
    shows_problems: bool = False
    # The pasted cURL command, or why it was refused.
    pasted: CurlImport | Invalid | None = None
    test_form: ToolTestForm | None = None

    @property
    def actor(self) -> Actor:
        return self.request.actor


def step_url(draft: ToolDraft, step: str, **more: str) -> str:
    query = {"id": draft.tool_id} if draft.tool_id else {}
    query |= {"draft": draft.id, "step": step, **more}
    verb = "edit" if draft.tool_id else "new"
    return f"/tools/{verb}/{tool_type_of(draft.fields['kind'])}?{urlencode(query)}"


def exit_url(draft: ToolDraft) -> str:
    return f"/agents/{draft.fields['agentId']}/tools" if draft.is_inline else "/tools"


def list_chosen_agents(actor: Actor, draft: ToolDraft) -> list[Agent]:
    """With only their names loaded."""
    return list(_find_chosen(actor, draft))


def _find_chosen(actor: Actor, draft: ToolDraft) -> QuerySet[Agent]:
    return list_agent_names(actor).filter(id__in=draft.chosen_agent_ids)


def show_preview(wizard: WizardRequest) -> HttpResponse:
    return render(wizard.request, "wizard/autosaved.html", _describe_draft(wizard))


def show_step(wizard: WizardRequest, stored: Tool | None = None) -> HttpResponse:
    """`stored` saves reading the edited tool again."""
    actor, draft, step = wizard.actor, wizard.draft, wizard.step
    steps, stored = list_steps(draft), stored or get_edited_tool(actor, draft)
    plan, problems = check_draft(actor, draft, stored)
    place = steps.index(step)
    unsettled = {problem.step for problem in problems}
    # A shared tool may have a thousand agents, and only the last step shows them.
    chosen = list_chosen_agents(actor, draft) if draft.is_inline or step.name == "verify" else []
    context = {
        **_describe_draft(wizard),
        **_build_forms(wizard, [problem for problem in problems if problem.step == step]),
        "steps": [
            (each, each.name in draft.finished_steps and each not in unsettled) for each in steps
        ],
        "previous": steps[place - 1] if place else None,
        "template": f"wizard/steps/{step.name}.html",
        "url": step_url(draft, step.name),
        "exit_url": exit_url(draft),
        "page_id": token_hex(8),
        "family": tool_type_of(draft.fields["kind"]),
        "stored": stored,
        "chosen_agents": chosen,
        "overtaken": stored and _describe_overtaking(draft, stored),
        "curl_problem": wizard.pasted.message if isinstance(wizard.pasted, Invalid) else "",
    }
    if stored and step.name == "basics" and not draft.has_work:
        others = (each for each in list_unfinished_drafts(actor) if each.tool_id == stored.id)
        context["unsaved_url"] = next((step_url(each, "basics") for each in others), "")
    if step.name == "agents":
        field = agents_field(actor, "Agents", also=draft.agent_ids)
        boxes = field.widget.render(
            "agents", draft.agent_ids, {"role": "group", "aria-label": "Agents"}
        )
        context |= {"agents": field.choices, "boxes": boxes}
    if step.name == "verify":
        context["problems"] = [problem for problem in problems if problem.step != step]
        if plan:
            context |= _describe_verification(wizard, plan, stored, chosen)
    part = "#wizard" if wizard.request.htmx else ""
    return render(wizard.request, f"wizard/wizard.html{part}", context)


def _describe_draft(wizard: WizardRequest) -> JsonObject:
    actor, draft, step = wizard.actor, wizard.draft, wizard.step
    return {
        "draft": draft,
        "values": draft.values,
        "step": step,
        "preview": preview_draft(actor, draft),
        **(offer_variables(actor, draft, step.name) if step.name in ("endpoint", "body") else {}),
    }


def _build_forms(wizard: WizardRequest, problems: Sequence[Problem]) -> JsonObject:
    draft, values = wizard.draft, wizard.draft.values
    blank = ToolDraft({"kind": values["kind"]}).values
    form, auth, sections = Form(), auth_form(draft), []
    for section in wizard.step.ask(wizard.actor, draft):
        is_filled = False
        for each in section.inputs:
            form.fields[each.name] = each.field
            form.initial[each.name] = draft.unread.get(each.name, each.show(values))
            is_filled |= each.name != "strict" and form.initial[each.name] != each.show(blank)
        fields = [form[each.name] for each in section.inputs]
        sections.append({"section": section, "fields": fields, "is_open": is_filled})
    # The forms are drawn from the draft, so they are never bound and cleaned.
    form.cleaned_data, auth.cleaned_data = {}, {}
    for problem in problems if wizard.shows_problems or wizard.step.name == "verify" else ():
        if problem.name in form.fields:
            form.add_error(problem.name, problem.text)
            widget = form.fields[problem.name].widget
            if isinstance(widget, Rows) and problem.undescribed_row is not None:
                widget.context |= {
                    "invalid_row": problem.undescribed_row + 1,
                    "invalid_column": "description",
                }
            continue
        with errors_onto(form, auth):
            raise Invalid.about(problem.name, problem.text)
    return {"form": form, "auth": auth, "sections": sections}


def _describe_overtaking(draft: ToolDraft, stored: Tool) -> JsonObject | None:
    """What others have saved since the draft was opened."""
    if stored.revision <= draft.revision:
        return None
    revisions = list(stored.revisions.filter(number__gt=draft.revision).order_by("number"))
    if not revisions:
        return None
    changed = list(dict.fromkeys(name for revision in revisions for name in revision.changed))
    own = list_own_changes(draft)
    return {
        "latest": revisions[-1],
        "changed": [_in_words(name) for name in changed],
        "clashes": [_in_words(name) for name in changed if name in own],
    }


def _in_words(field: str) -> str:
    return "the " + to_snake(field).removeprefix("tool_").replace("_", " ")


def _list_withholding(actor: Actor, draft: ToolDraft, name: str) -> list[Agent]:
    """The agents that get the tool with this save, but whose tool list leaves it out."""
    joining = _find_chosen(actor, draft).exclude(id__in=draft.opened_agent_ids)
    return [
        agent
        for agent in joining.only("name", "fields")
        if (offered := agent.spec.available_tools) is not None and name not in offered
    ]


def _describe_verification(
    wizard: WizardRequest, plan: ToolPlan, stored: Tool | None, agents: list[Agent]
) -> JsonObject:
    actor, draft, spec = wizard.actor, wizard.draft, plan.spec
    is_passed = has_passed(actor, draft, plan)
    needed = missing_variables(spec, ())
    context: JsonObject = {
        "spec": spec,
        "effect": EFFECTS[spec.effect][0],
        "test_form": wizard.test_form or ToolTestForm(spec, draft.test_values, agents),
        "is_passed": is_passed,
        "awaits_test": needs_test(plan, stored) and not is_passed,
        "withholding": _list_withholding(actor, draft, stored.name if stored else spec.tool_name),
        "lacking": [
            (agent, names)
            for agent in (_find_chosen(actor, draft).only("name", "fields") if needed else ())
            if (names := [name for name in needed if name not in agent.fields["variables"]])
        ],
    }
    if spec.uses_slot:
        chosen = _find_chosen(actor, draft).exclude(bindings__slot=spec.connection_slot)
        context["unbound"] = list(chosen[:5])
    if stored:
        context["report"] = check_edit(actor, stored, plan)
        context["pinned"] = list_pinned_agents(actor, stored)
        # A version sends only to its own origin, so a credential for another never reaches it.
        urls = (stored.spec.base_url, plan.spec.base_url)
        has_slot = stored.spec.connection_slot or spec.connection_slot
        context["moves_origin"] = has_slot or len({url and origin_of(url) for url in urls}) > 1
        is_taking_over = stored.is_saved_by_member != bool(actor.customer_id)
        context["changes_secret"] = (
            stored.signed_with and is_taking_over and list_own_changes(draft)
        )
    if job := find_test(actor, draft):
        context |= {"is_running": not job.finished, "is_stale": is_test_stale(draft, plan)}
        if job.finished and not context["is_stale"]:
            try:
                result = verification_result(job)
                context |= {"result": present_result(result), **offer_fields(spec, result)}
            except Unavailable as refusal:
                context["test_problem"] = refusal.message
    return context
