"""The settings of one picked tool, in the wizard's words. Its address is its server's."""

from collections.abc import Sequence
from dataclasses import replace

from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from oktivo.accounts.access import Actor
from oktivo.core.errors import Invalid, NotFound
from oktivo.core.jsonvalue import JsonObject, as_text, parse_json
from oktivo.core.schema import branches_of, types_of
from oktivo.core.spec import ToolSpec
from oktivo.web.pages.agent_picker import agents_field
from oktivo.web.pages.base import ActorRequest, go, toast
from oktivo.web.pages.forms import Form, errors_onto, posted
from oktivo.web.pages.mcp.connection import server_url
from oktivo.web.pages.wizard import inputs as ask
from oktivo.web.pages.wizard.inputs import Input, explain_unread, take_inputs
from oktivo.web.pages.wizard.read_back import propose_line
from oktivo.web.pages.wizard.steps import Section, ask_open_to_all, list_steps
from tools_app.drafts import ToolDraft, draft_from, list_own_changes
from tools_app.mcp_servers.actions import adjust_tool
from tools_app.mcp_servers.changes import offered_spec, with_fixed
from tools_app.mcp_servers.selectors import get_server
from tools_app.models import Tool
from tools_app.selectors import get_tool, list_links
from tools_app.validation import require_changeable
from tools_app.versions import list_pinned_agents

_SET_BY_THE_SERVER = ("kind", "connectionId")
_FIXED_HELP = "A value here, such as 7 or {{user.id}}, is always sent, and hidden from the model."


def edit_tool(request: ActorRequest, tool_id: str) -> HttpResponse:
    actor = request.actor
    tool = get_tool(actor, tool_id)
    if tool.mcp_server_id is None:
        raise NotFound("Tool not found")
    require_changeable(actor, tool)
    server, draft = get_server(actor, tool.mcp_server_id), draft_from(actor, tool)
    sections = _list_sections(actor, tool, draft, offered_spec(server, tool.spec.remote.name))
    inputs = [each for section in sections for each in section.inputs]
    form = Form(posted(request), initial={each.name: each.show(draft.values) for each in inputs})
    form.fields = {each.name: each.field for each in inputs}
    form.fields["readBack"].help_text += f" For example: {propose_line(actor, draft)}"
    form.fields["agents"] = agents_field(
        actor, "Agents that can use it", customer_id=server.customer_id
    )
    # This form's fields already have the names that errors use.
    vars(form)["error_fields"] = {name: name for name in form.fields}
    form.initial["agents"] = draft.agent_ids
    opened = {"revision": [str(tool.revision)], "had": draft.agent_ids}
    if request.method == "POST":
        opened = {name: request.POST.getlist(name) for name in opened}
    if form.is_valid():
        with errors_onto(form):
            changes = _read_changes(draft, inputs, request.POST)
            had, wanted = set(opened["had"]), set(form.cleaned_data["agents"])
            warnings = adjust_tool(
                actor, tool_id=tool.id, changes=changes, link=wanted - had, unlink=had - wanted
            )
            toast(
                request, " ".join(["Tool saved.", *warnings]), "warning" if warnings else "success"
            )
            return go(request, server_url(server))
    blank = ToolDraft({"kind": "mcp"}).values
    parts = [
        {
            "section": section,
            "fields": [form[each.name] for each in section.inputs],
            "is_open": any(form.initial[each.name] != each.show(blank) for each in section.inputs),
        }
        for section in sections
    ]
    context = {"tool": tool, "server": server, "form": form, "parts": parts, "opened": opened}
    context["pinned"] = list_pinned_agents(actor, tool)
    context["agent_names"] = (
        list_links(actor).filter(tool=tool).values_list("agent__name", flat=True)
    )
    return render(request, "mcp/tool.html", context)


def _list_sections(
    actor: Actor, tool: Tool, draft: ToolDraft, offered: ToolSpec | None
) -> list[Section]:
    # The steps offer rules by the tool's own effect, parameters, agents and present rules.
    stand_in = replace(draft, fields={**draft.fields, "kind": "request"})
    sections = [
        replace(section, inputs=inputs)
        for step in list_steps(stand_in)
        if step.name in ("basics", "settings", "verify")
        for section in step.ask(actor, stand_in)
        if (inputs := [each for each in section.inputs if each.name not in _SET_BY_THE_SERVER])
    ]
    if offered and offered.parameters:
        fixed = [_fix(offered, name) for name in offered.parameters]
        fixed[-1].field.help_text = _FIXED_HELP
        sections.insert(0, Section(fixed, "Fixed values"))
    if tool.customer_id is None:
        sections.append(Section([ask_open_to_all()]))
    return sorted(sections, key=lambda section: bool(section.summary))


def _fix(offered: ToolSpec, name: str) -> Input:
    """A value that is always sent for this parameter, which the model then doesn't see."""
    schema = offered.parameters[name]
    types = {
        t for s in (schema, *branches_of(schema, offered.parameter_schema)) for t in types_of(s)
    }

    def read(entered: str, values: JsonObject) -> JsonObject:
        fixed = {key: value for key, value in values["fixedParams"].items() if key != name}
        if text := entered.strip():
            is_text = "string" in types or not types or text.startswith("{{")
            fixed[name] = text if is_text else _read_json(text, types)
        return with_fixed(offered, fixed)

    plain = ask.text(f"fixed.{name}", name, class_="mono", placeholder="The model chooses")
    return replace(
        plain, show=lambda values: as_text(values["fixedParams"].get(name, "")), read=read
    )


def _read_json(text: str, types: set[str]) -> object:
    try:
        return parse_json(text)
    except Invalid:
        raise Invalid(f"Enter a value of the type {' or '.join(sorted(types))}, as JSON") from None


def _read_changes(draft: ToolDraft, inputs: Sequence[Input], data: QueryDict) -> JsonObject:
    take_inputs(draft, inputs, data)
    if problems := explain_unread(draft, inputs):
        raise Invalid.about(*next(iter(problems.items())))
    return {**list_own_changes(draft), "revision": data.get("revision")}
