"""The wizard's two views. Whatever is posted goes into the draft before anything is checked."""

from django.http import HttpResponse

from agents_app.selectors import get_agent
from oktivo.accounts.access import Feature, Scope
from oktivo.core.errors import Invalid, NotFound
from oktivo.core.importers import CurlImport
from oktivo.core.kinds import FAMILIES
from oktivo.core.spec import method_of
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.tool_types import edit_url, tool_type_of
from oktivo.web.pages.wizard.buttons import press
from oktivo.web.pages.wizard.credentials import take_auth
from oktivo.web.pages.wizard.inputs import take_inputs
from oktivo.web.pages.wizard.renames import follow_renames, note_renames
from oktivo.web.pages.wizard.render import WizardRequest, show_preview, show_step, step_url
from oktivo.web.pages.wizard.steps import Step, list_steps
from oktivo.web.pages.wizard.test_form import read_test_values
from tools_app.actions.drafts import find_test
from tools_app.drafts import ToolDraft, change_draft, draft_from, get_draft, keep_draft
from tools_app.imports.parse import parse_curl
from tools_app.models import Tool
from tools_app.selectors import can_change, get_tool, require_tools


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
        return _resume(request, tool)
    if family != tool_type_of(tool.kind):
        return go(request, edit_url(tool))
    draft = draft_from(request.actor, tool)
    draft.finished_steps = [step.name for step in list_steps(draft)[:-1]]
    keep_draft(request.actor, draft)
    return go(request, step_url(draft, "basics"))


def _resume(request: ActorRequest, tool: Tool | None = None) -> HttpResponse:
    try:
        draft = get_draft(request.actor, request.GET["draft"])
    except NotFound:
        toast(request, "That draft is gone: it was saved, discarded or left for a day", "info")
        return go(request, "/tools")
    if "poll" in request.GET and (job := find_test(request.actor, draft)) and not job.finished:
        return HttpResponse(status=204)
    step = _find_step(draft, request.GET.get("step", ""))
    wizard = WizardRequest(request, draft, step, shows_problems="problems" in request.GET)
    if request.method == "POST":
        return _autosave(wizard) if "autosave" in request.POST else _submit(wizard)
    # An autosave may have left a credential where it was typed, or a rename to follow.
    if draft.hide_credentials() or draft.renames:
        with change_draft(request.actor, draft.id) as wizard.draft:
            _settle(wizard)
    return show_step(wizard, tool if tool and tool.id == draft.tool_id else None)


def _autosave(wizard: WizardRequest) -> HttpResponse:
    with change_draft(wizard.actor, wizard.draft.id) as wizard.draft:
        if wizard.request.POST.get("page") in wizard.draft.submitted_pages:
            return HttpResponse(status=204)
        _take(wizard)
    return show_preview(wizard)


def _submit(wizard: WizardRequest) -> HttpResponse:
    request = wizard.request
    name, _, argument = request.POST.get("do", "").partition(":")
    if name == "import" or (name == "next" and request.POST.get("curl", "").strip()):
        # Parse before taking the lock: on SQLite, live calls' logs would wait for a long paste.
        name, wizard.pasted = "import", _read_curl(request.POST.get("curl", ""))
    with change_draft(wizard.actor, wizard.draft.id) as wizard.draft:
        draft = wizard.draft
        draft.submitted_pages = [*draft.submitted_pages[-9:], request.POST.get("page", "")]
        _take(wizard)
        _settle(wizard)
        destination = press(wizard, name, argument)
    return go(request, destination) if destination else show_step(wizard)


def _find_step(draft: ToolDraft, name: str) -> Step:
    steps = list_steps(draft)
    return next((step for step in steps if step.name == name), steps[0])


def _take(wizard: WizardRequest) -> None:
    draft, data = wizard.draft, wizard.request.POST

    def is_edited(name: str) -> bool:
        """The rest of the page may be older than what another tab has put in the draft."""
        return "edited" not in data or name in data.get("edited", "").split()

    if wizard.step.name == "body" and is_edited("parameterSchema"):
        draft.edits_raw_schema = "parameterSchema" in data
    inputs = wizard.step.list_inputs(wizard.actor, draft)
    inputs = [each for each in inputs if is_edited(each.name)]
    before, taken = draft.values, {each.name for each in inputs}
    take_inputs(draft, inputs, data)
    if "effect" in taken and data.get("effect") == draft.fields.get("effect", ""):
        draft.effect_method = method_of(draft.values) if "method" in draft.fields else ""
    if "parameterSchema" in taken:
        note_renames(draft, before, data)
    if wizard.step.name == "endpoint":
        # Once the user has seen the method, it no longer follows the effect.
        draft.fields["method"] = draft.values["method"]
        if draft.chosen_effect and "autosave" not in data:
            draft.effect_method = draft.effect_method or method_of(draft.values)
    if wizard.step.name == "agents" and is_edited("agents"):
        ticked = [each for each in data.getlist("agents") if "\0" not in each]
        if draft.agent_ids and not ticked:
            # Choosing no agents needs a warning, which only this step's own button gives.
            draft.finished_steps = [name for name in draft.finished_steps if name != "agents"]
        draft.agent_ids = ticked
    if is_edited("auth"):
        take_auth(draft, data)
    draft.test_values |= read_test_values(data)


def _settle(wizard: WizardRequest) -> None:
    """Finishes what an autosave skips, since it must not act on half a key or half a name."""
    follow_renames(wizard.draft)
    had_connection = wizard.draft.fields.get("connectionId")
    if moved := wizard.draft.hide_credentials():
        toast(wizard.request, f"Moved to Auth, where it is encrypted: {', '.join(moved)}", "info")
        if had_connection:
            advice = "To use both, add the value to the connection as a named secret"
            toast(wizard.request, f"The saved connection is no longer used. {advice}", "warning")


def _read_curl(command: str) -> CurlImport | Invalid:
    try:
        return parse_curl(command)
    except Invalid as refusal:
        return refusal
