"""The wizard's two doors, and what its buttons do. What is posted goes into the draft first."""

from collections.abc import Callable

from django.http import HttpResponse
from django_htmx.http import reswap

from agents_app.selectors import get_agent
from oktivo.accounts.access import Feature, Scope
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.importers import import_curl, parameterize
from oktivo.core.jsonvalue import as_text
from oktivo.web.pages import FORM, ActorRequest, go, page, toast
from tools_app.actions.drafts import find_test, save_draft, start_test
from tools_app.drafts import (
    ToolDraft,
    change_draft,
    discard_draft,
    draft_from,
    get_draft,
    get_edited_tool,
    keep_draft,
    rebase_draft,
)
from tools_app.pages import parameters
from tools_app.pages.checking import check_draft
from tools_app.pages.credentials import take_auth
from tools_app.pages.families import FAMILIES, edit_url, family_of
from tools_app.pages.inputs import take_inputs
from tools_app.pages.preview import list_agent_variables
from tools_app.pages.replies import toggle_field
from tools_app.pages.showing import (
    Visit,
    exit_url,
    list_chosen_agents,
    show_preview,
    show_step,
    step_url,
)
from tools_app.pages.steps import Step, list_steps
from tools_app.pages.trial_form import TrialForm, read_test_values
from tools_app.selectors import can_change, get_tool, require_tools

# Given what follows the colon in the button's value: where to go, or None to draw the step again.
Command = Callable[[Visit, str], str | None]


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def add_tool(request: ActorRequest, family: str) -> HttpResponse:
    if "draft" in request.GET:
        return _resume(request)
    draft = ToolDraft({"kind": FAMILIES[family][0], "strict": True})
    if agent_id := request.GET.get("agent"):
        agent = get_agent(request.actor, agent_id)
        require_tools(agent)
        if request.GET.get("inline"):
            draft.fields["agentId"] = agent.id
        else:
            draft.agent_ids = [agent.id]
    keep_draft(request.actor, draft)
    return go(request, step_url(draft, "basics"))


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def edit_tool(request: ActorRequest, family: str) -> HttpResponse:
    tool = get_tool(request.actor, request.GET.get("id", ""))
    if not can_change(request.actor, tool):
        return go(request, f"/tools/{tool.id}/test")
    if "draft" in request.GET:
        return _resume(request)
    if family != family_of(tool.kind):
        return go(request, edit_url(tool))
    draft = draft_from(request.actor, tool)
    draft.finished_steps = [step.name for step in list_steps(draft)[:-1]]
    keep_draft(request.actor, draft)
    return go(request, step_url(draft, "basics"))


def _resume(request: ActorRequest) -> HttpResponse:
    try:
        draft = get_draft(request.actor, request.GET["draft"])
    except NotFound:
        toast(request, "That draft is gone: it was saved, discarded or left for a day", "info")
        return go(request, "/tools")
    if "poll" in request.GET and (job := find_test(request.actor, draft)) and not job.finished:
        return HttpResponse(status=204)
    is_autosave, destination = "autosave" in request.POST, None
    with change_draft(request.actor, draft.id) as draft:
        step = _find_step(draft, request.GET.get("step", ""))
        visit = Visit(request, draft, step, shows_problems="problems" in request.GET)
        turn = draft.turns.get(step.name, 0)
        if is_autosave and request.POST.get("turn") != str(turn):
            toast(request, "This step was changed in another tab. Reload to see it", "warning")
            return reswap(HttpResponse(), "none")
        if request.method == "POST":
            _take(visit)
        if not is_autosave:
            _settle(visit)
        if request.method == "POST" and not is_autosave:
            draft.turns[step.name] = turn + 1
            name, _, argument = request.POST.get("do", "").partition(":")
            destination = _COMMANDS.get(name, _advance)(visit, argument)
    if destination:
        return go(request, destination)
    return show_preview(visit) if is_autosave else show_step(visit)


def _find_step(draft: ToolDraft, name: str) -> Step:
    steps = list_steps(draft)
    return next((step for step in steps if step.name == name), steps[0])


def _take(visit: Visit) -> None:
    draft, data = visit.draft, visit.request.POST
    take_inputs(draft, visit.step.list_inputs(visit.actor, draft), data)
    if visit.step.name == "endpoint":
        # Once seen, it no longer follows the effect.
        draft.fields["method"] = draft.values["method"]
    if visit.step.name == "agents":
        ticked = [each for each in data.getlist("agents") if "\0" not in each]
        if draft.agent_ids and not ticked:
            # Choosing none takes a warning, which only this step's own button gives.
            draft.finished_steps = [name for name in draft.finished_steps if name != "agents"]
        draft.agent_ids = ticked
    take_auth(draft, data)
    draft.test_values |= read_test_values(data)


def _settle(visit: Visit) -> None:
    """What must wait until the typing has stopped."""
    draft, request = visit.draft, visit.request
    if moved := draft.hide_credentials():
        toast(request, f"Moved to Auth, where it is encrypted: {', '.join(moved)}", "info")
    if request.method == "POST" and "parameterSchema" not in draft.unread:
        widget = parameters.builder().field.widget
        rows = widget.value_from_datadict(request.POST, request.FILES, "parameterSchema")
        parameters.follow_renames(draft, rows)


def _advance(visit: Visit, _: str) -> str | None:
    draft, step = visit.draft, visit.step
    if visit.request.POST.get("curl", "").strip():
        return _import(visit, "")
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


def _jump(visit: Visit, step: str) -> str:
    return step_url(visit.draft, step)


def _fix(visit: Visit, step: str) -> str:
    return step_url(visit.draft, step, problems="1")


def _import(visit: Visit, _: str) -> str | None:
    draft = visit.draft
    try:
        imported = import_curl(visit.request.POST.get("curl", ""))
    except Invalid as refusal:
        visit.curl_problem = refusal.message
        return None
    own = ("toolName", "toolDescription", "displayName", "effect", "agentId", "customerUID")
    kept = {name: draft.fields[name] for name in own if draft.fields.get(name)}
    guessed = {"effect": "read"} if imported.tool["method"] == "GET" else {}
    if not guessed and kept.get("effect") == "read":
        del kept["effect"]
    draft.fields = {"kind": "request", "strict": True, **imported.tool, **guessed, **kept}
    draft.notes, draft.unread = imported.warnings, {}
    return step_url(draft, "basics")


def _switch_editor(visit: Visit, editor: str) -> None:
    if "parameterSchema" in visit.draft.unread:
        visit.shows_problems = True
    else:
        visit.draft.edits_raw_schema = editor == "json"


def _declare(visit: Visit, name: str) -> None:
    if "parameterSchema" in visit.draft.unread:
        visit.shows_problems = True
    elif name in parameters.list_undeclared(visit.draft.values):
        parameters.declare(visit.draft, name)


def _parameterize(visit: Visit, place: str) -> None:
    draft = visit.draft
    if draft.unread.keys() & {"parameterSchema", "fixedParams"}:
        visit.shows_problems = True
        return
    before = draft.values
    after, name, value = parameterize(before, place)
    draft.fields |= {key: each for key, each in after.items() if before[key] != each}
    draft.test_values[f"argument.{name}"] = as_text(value)


def _pick(visit: Visit, path: str) -> None:
    toggle_field(visit.draft, path)


def _test(visit: Visit, _: str) -> None:
    actor, draft = visit.actor, visit.draft
    if plan := check_draft(actor, draft)[0]:
        visit.trial = TrialForm(plan.spec, draft.test_values, list_chosen_agents(actor, draft))
        try:
            if trial := visit.trial.to_trial():
                start_test(actor, draft=draft, trial=trial)
        except (Invalid, Conflict) as refusal:
            toast(visit.request, refusal.message, "error")


def _save(visit: Visit, how: str) -> str | None:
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
    return exit_url(draft)


def _merge(visit: Visit, _: str) -> None:
    if stored := get_edited_tool(visit.actor, visit.draft):
        rebase_draft(visit.actor, visit.draft, stored)
        toast(visit.request, "Their changes are now in your draft. Nothing is saved yet", "info")


def _discard(visit: Visit, then: str) -> str:
    discard_draft(visit.actor, visit.draft.id)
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
