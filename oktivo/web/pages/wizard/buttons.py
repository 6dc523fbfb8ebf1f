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
from oktivo.web.pages.wizard.read_back import propose_line
from oktivo.web.pages.wizard.render import WizardRequest, exit_url, list_chosen_agents, step_url
from oktivo.web.pages.wizard.replies import toggle_field
from oktivo.web.pages.wizard.steps import list_steps
from oktivo.web.pages.wizard.test_form import ToolTestForm, require_warning
from tools_app.actions.drafts import save_draft, start_test
from tools_app.drafts import discard_draft, get_edited_tool, rebase_draft
from tools_app.overrides import warn_of_stand_in

# Takes the text after the colon in a button's value. Returns a URL, or None to draw the step.
ButtonHandler = Callable[[WizardRequest, str], str | None]


def press(wizard: WizardRequest, name: str, argument: str) -> str | None:
    return _HANDLERS.get(name, _advance)(wizard, argument)


def _advance(wizard: WizardRequest, _: str) -> str | None:
    draft, step = wizard.draft, wizard.step
    wizard.shows_problems = True
    if any(problem.step == step for problem in check_draft(wizard.actor, draft)[1]):
        return None
    if step.name == "endpoint" and "endpoint" not in draft.finished_steps:
        variables = list_agent_variables(wizard.actor, draft)
        for name in parameters.list_undeclared(draft.values):
            if name not in variables:
                parameters.declare(draft, name)
    draft.finished_steps = list({*draft.finished_steps, step.name})
    names = [each.name for each in list_steps(draft)]
    return step_url(draft, names[min(names.index(step.name) + 1, len(names) - 1)])


def _jump(wizard: WizardRequest, step: str) -> str:
    return step_url(wizard.draft, step)


def _fix(wizard: WizardRequest, step: str) -> str:
    return step_url(wizard.draft, step, problems="1")


def _import(wizard: WizardRequest, _: str) -> str | None:
    if not isinstance(wizard.pasted, CurlImport):
        return None
    take_command(wizard.draft, wizard.pasted)
    return step_url(wizard.draft, "basics")


def _switch_editor(wizard: WizardRequest, editor: str) -> None:
    if "parameterSchema" in wizard.draft.unread:
        wizard.shows_problems = True
    else:
        wizard.draft.edits_raw_schema = editor == "json"


def _declare(wizard: WizardRequest, name: str) -> None:
    if "parameterSchema" in wizard.draft.unread:
        wizard.shows_problems = True
    elif name in parameters.list_undeclared(wizard.draft.values):
        parameters.declare(wizard.draft, name)


def _parameterize(wizard: WizardRequest, place: str) -> None:
    draft = wizard.draft
    if draft.unread.keys() & {"parameterSchema", "fixedValues", "url", "query"}:
        wizard.shows_problems = True
        return
    before = draft.values
    after, name, value = parameterize(before, place)
    draft.fields |= {key: each for key, each in after.items() if before[key] != each}
    draft.test_values[f"argument.{name}"] = as_text(value)


def _propose_read_back(wizard: WizardRequest, _: str) -> None:
    wizard.draft.fields["readBack"] = propose_line(wizard.actor, wizard.draft)


def _pick(wizard: WizardRequest, path: str) -> None:
    toggle_field(wizard.draft, "responseFields", path)


def _remember(wizard: WizardRequest, path: str) -> None:
    toggle_field(wizard.draft, "saveFields", path)


def _test(wizard: WizardRequest, _: str) -> None:
    actor, draft = wizard.actor, wizard.draft
    if plan := check_draft(actor, draft)[0]:
        wizard.test_form = ToolTestForm(
            plan.spec, draft.test_values, list_chosen_agents(actor, draft)
        )
        try:
            require_warning(plan.spec, wizard.request.POST)
            if test_input := wizard.test_form.to_test_input():
                start_test(actor, draft=draft, test_input=test_input)
        except (Invalid, Conflict) as refusal:
            toast(wizard.request, refusal.message, "error")


def _save(wizard: WizardRequest, how: str) -> str | None:
    actor, draft = wizard.actor, wizard.draft
    if problems := check_draft(actor, draft)[1]:
        return step_url(draft, problems[0].step.name, problems="1")
    if not (draft.is_inline or draft.agent_ids or "agents" in draft.finished_steps):
        toast(wizard.request, "Choose which agents can use this tool", "warning")
        return step_url(draft, "agents")
    try:
        tool = save_draft(actor, draft=draft, untested=how == "untested")
    except (Invalid, Conflict) as refusal:
        toast(wizard.request, refusal.message, "error")
        return None if wizard.step.name == "verify" else step_url(draft, "verify")
    toast(wizard.request, f"{tool.name} {'saved' if draft.tool_id else 'created'}")
    if warning := warn_of_stand_in(tool):
        toast(wizard.request, warning, "warning")
    return exit_url(draft)


def _merge(wizard: WizardRequest, _: str) -> None:
    if stored := get_edited_tool(wizard.actor, wizard.draft):
        rebase_draft(wizard.actor, wizard.draft, stored)
        toast(wizard.request, "Their changes are now in your draft. Nothing is saved yet", "info")


def _discard(wizard: WizardRequest, then: str) -> str:
    discard_draft(wizard.actor, wizard.draft.id)
    if then == "list":
        return "/tools"
    stored = get_edited_tool(wizard.actor, wizard.draft) if then == "reopen" else None
    return edit_url(stored) if stored else exit_url(wizard.draft)


_HANDLERS: dict[str, ButtonHandler] = {
    "go": _jump,
    "fix": _fix,
    "import": _import,
    "editor": _switch_editor,
    "declare": _declare,
    "sample": _parameterize,
    "propose": _propose_read_back,
    "pick": _pick,
    "remember": _remember,
    "test": _test,
    "save": _save,
    "merge": _merge,
    "discard": _discard,
}
