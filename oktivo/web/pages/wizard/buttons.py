"""What each of the wizard's buttons does to its draft."""

from collections.abc import Callable

from oktivo.core.errors import Conflict, Invalid
from oktivo.core.importers import CurlImport, parameterize
from oktivo.core.jsonvalue import as_text
from oktivo.web.pages.base import toast
from oktivo.web.pages.tool_types import edit_url
from oktivo.web.pages.wizard import parameters
from oktivo.web.pages.wizard.curl_paste import take_command
from oktivo.web.pages.wizard.preview import list_agent_variables
from oktivo.web.pages.wizard.problems import check_draft
from oktivo.web.pages.wizard.render import WizardRequest, exit_url, list_chosen_agents, step_url
from oktivo.web.pages.wizard.replies import toggle_field
from oktivo.web.pages.wizard.steps import list_steps
from oktivo.web.pages.wizard.test_form import TrialForm, require_warning
from tools_app.actions.drafts import save_draft, start_test
from tools_app.drafts import discard_draft, get_edited_tool, rebase_draft
from tools_app.overrides import warn_of_stand_in

# Given what follows the colon in the button's value: where to go, or None to draw the step again.
Command = Callable[[WizardRequest, str], str | None]


def press(visit: WizardRequest, name: str, argument: str) -> str | None:
    return _COMMANDS.get(name, _advance)(visit, argument)


def _advance(visit: WizardRequest, _: str) -> str | None:
    draft, step = visit.draft, visit.step
    visit.shows_problems = True
    if any(problem.step == step for problem in check_draft(visit.actor, draft)[1]):
        return None
    if step.name == "endpoint" and "endpoint" not in draft.finished_steps:
        variables = list_agent_variables(visit.actor, draft)
        for name in parameters.list_undeclared(draft.values):
            if name not in variables:
                parameters.declare(draft, name)
    draft.finished_steps = list({*draft.finished_steps, step.name})
    names = [each.name for each in list_steps(draft)]
    return step_url(draft, names[min(names.index(step.name) + 1, len(names) - 1)])


def _jump(visit: WizardRequest, step: str) -> str:
    return step_url(visit.draft, step)


def _fix(visit: WizardRequest, step: str) -> str:
    return step_url(visit.draft, step, problems="1")


def _import(visit: WizardRequest, _: str) -> str | None:
    if not isinstance(visit.pasted, CurlImport):
        return None
    take_command(visit.draft, visit.pasted)
    return step_url(visit.draft, "basics")


def _switch_editor(visit: WizardRequest, editor: str) -> None:
    if "parameterSchema" in visit.draft.unread:
        visit.shows_problems = True
    else:
        visit.draft.edits_raw_schema = editor == "json"


def _declare(visit: WizardRequest, name: str) -> None:
    if "parameterSchema" in visit.draft.unread:
        visit.shows_problems = True
    elif name in parameters.list_undeclared(visit.draft.values):
        parameters.declare(visit.draft, name)


def _parameterize(visit: WizardRequest, place: str) -> None:
    draft = visit.draft
    if draft.unread.keys() & {"parameterSchema", "fixedParams"}:
        visit.shows_problems = True
        return
    before = draft.values
    after, name, value = parameterize(before, place)
    draft.fields |= {key: each for key, each in after.items() if before[key] != each}
    draft.test_values[f"argument.{name}"] = as_text(value)


def _pick(visit: WizardRequest, path: str) -> None:
    toggle_field(visit.draft, path)


def _test(visit: WizardRequest, _: str) -> None:
    actor, draft = visit.actor, visit.draft
    if plan := check_draft(actor, draft)[0]:
        visit.trial = TrialForm(plan.spec, draft.test_values, list_chosen_agents(actor, draft))
        try:
            require_warning(plan.spec, visit.request.POST)
            if trial := visit.trial.to_trial():
                start_test(actor, draft=draft, trial=trial)
        except (Invalid, Conflict) as refusal:
            toast(visit.request, refusal.message, "error")


def _save(visit: WizardRequest, how: str) -> str | None:
    actor, draft = visit.actor, visit.draft
    if problems := check_draft(actor, draft)[1]:
        return step_url(draft, problems[0].step.name, problems="1")
    if not (draft.is_inline or draft.agent_ids or "agents" in draft.finished_steps):
        toast(visit.request, "Choose which agents can use this tool", "warning")
        return step_url(draft, "agents")
    try:
        tool = save_draft(actor, draft=draft, untested=how == "untested")
    except (Invalid, Conflict) as refusal:
        toast(visit.request, refusal.message, "error")
        return None if visit.step.name == "verify" else step_url(draft, "verify")
    toast(visit.request, f"{tool.name} {'saved' if draft.tool_id else 'created'}")
    if warning := warn_of_stand_in(tool):
        toast(visit.request, warning, "warning")
    return exit_url(draft)


def _merge(visit: WizardRequest, _: str) -> None:
    if stored := get_edited_tool(visit.actor, visit.draft):
        rebase_draft(visit.actor, visit.draft, stored)
        toast(visit.request, "Their changes are now in your draft. Nothing is saved yet", "info")


def _discard(visit: WizardRequest, then: str) -> str:
    discard_draft(visit.actor, visit.draft.id)
    if then == "list":
        return "/tools"
    stored = get_edited_tool(visit.actor, visit.draft) if then == "reopen" else None
    return edit_url(stored) if stored else exit_url(visit.draft)


_COMMANDS: dict[str, Command] = {
    "go": _jump,
    "fix": _fix,
    "import": _import,
    "editor": _switch_editor,
    "declare": _declare,
    "sample": _parameterize,
    "pick": _pick,
    "test": _test,
    "save": _save,
    "merge": _merge,
    "discard": _discard,
}
