"""An agent's tools in the editor: those linked from the library, and its inline ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.http import HttpResponse
from django.urls import reverse

from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Feature, Scope
from oktivo.accounts.selectors import found
from oktivo.core.checks import missing_variables
from oktivo.core.errors import Invalid
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, toast
from oktivo.web.pages.tool_types import edit_url
from tools_app.access import allowed_for
from tools_app.actions.links import set_links, unlink_tool
from tools_app.actions.share import share_tool
from tools_app.actions.tools import delete_tool
from tools_app.bindings import explain_unfilled
from tools_app.models import Tool
from tools_app.overrides import find_stand_ins
from tools_app.selectors import list_shared_tools, require_tools, tools_of, warn_of_crowding

_MOST_OFFERED = 100


@dataclass(frozen=True, slots=True)
class ToolRow:
    tool: Tool
    is_offered: bool
    missing_variables: Sequence[str]
    # For a shared tool, the inline one that runs in its place.
    overridden_by: Tool | None
    # For an inline tool, the shared one that runs whenever it doesn't.
    stand_in: Tool | None
    slot_problem: str

    @property
    def edit_url(self) -> str:
        return edit_url(self.tool)


@dataclass(frozen=True, slots=True)
class ToolRows:
    linked: list[ToolRow]
    # By base URL.
    inline: list[tuple[str, list[ToolRow]]]
    warnings: list[str]


def list_tool_rows(agent: Agent) -> ToolRows:
    tools = list(tools_of(agent).order_by("name"))
    running = {tool.name: tool for tool in tools if tool.is_active and not tool.is_shared}
    stand_ins = find_stand_ins(tools)
    linked, inline = [], dict[str, list[ToolRow]]()
    for tool in tools:
        row = ToolRow(
            tool,
            agent.spec.offers(tool.name),
            list(missing_variables(tool.spec, agent.spec.variables)),
            running.get(tool.name) if tool.is_shared and tool.is_active else None,
            stand_ins.get(tool.id),
            explain_unfilled(tool, agent),
        )
        if tool.is_shared:
            linked.append(row)
        else:
            slot = tool.spec.connection_slot
            inline.setdefault(f"Slot {slot}" if slot else tool.spec.base_url, []).append(row)
    return ToolRows(
        linked,
        sorted(inline.items(), key=lambda group: (not group[0], group[0])),
        warn_of_crowding(agent, {tool.name for tool in tools if tool.is_active}),
    )


@page(Scope.AGENTS_WRITE, methods=FORM)
def link_from_library(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    require_tools(agent)
    linked = agent.links.values_list("tool_id", flat=True)
    if request.method == "POST":
        if not (chosen := request.POST.getlist("tool")):
            raise Invalid("Choose at least one tool")
        if "\0" in "".join(chosen):
            raise Invalid("A tool's ID can't hold a NUL character")
        set_links(actor, agent_id=agent.id, tool_ids=[*linked, *chosen])
        return _finish(
            request, agent, f"{len(chosen)} tools linked" if chosen[1:] else "Tool linked"
        )
    library = (
        list_shared_tools(actor).filter(allowed_for(agent)).exclude(id__in=linked).order_by("name")
    )
    q, ticked = request.GET.get("q", "").strip(), request.GET.getlist("tool")
    # What is ticked stays in sight, whatever is searched for next.
    kept = list(library.filter(id__in=ticked))
    matches = library.exclude(id__in=ticked).filter(name__icontains=q.replace(" ", "_"))
    offered = list(matches[: _MOST_OFFERED + 1])
    return show(
        request,
        "library.html#choices" if request.htmx.target == "library-choices" else "library.html",
        agent,
        q=q,
        kept=kept,
        tools=kept + offered[:_MOST_OFFERED],
        has_more=len(offered) > _MOST_OFFERED,
    )


@page(methods=POST)
def unlink(request: ActorRequest, agent_id: str, tool_id: str) -> HttpResponse:
    unlink_tool(request.actor, agent_id=agent_id, tool_id=tool_id)
    return _finish(request, get_agent(request.actor, agent_id), "Tool unlinked")


@page(methods=POST)
def delete_inline(request: ActorRequest, agent_id: str, tool_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    tool = found(agent.inline_tools.all(), tool_id, "Tool")
    delete_tool(request.actor, tool_id=tool.id)
    return _finish(request, agent, f"The inline {tool.name} was deleted")


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=POST)
def share_inline(request: ActorRequest, agent_id: str, tool_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    inline = found(agent.inline_tools.all(), tool_id, "Tool")
    tool, warnings = share_tool(request.actor, tool_id=inline.id)
    for warning in warnings:
        toast(request, warning, "warning")
    return _finish(request, agent, f"{tool.name} is now a shared tool, and stays linked")


def _finish(request: ActorRequest, agent: Agent, news: str) -> HttpResponse:
    """Only the tools are drawn again, so that unsaved transfer targets stay as they are."""
    toast(request, news)
    if not request.htmx:
        return go(request, reverse("agents:tools", args=[agent.id]))
    return show(request, "toolset.html", agent, toolset=list_tool_rows(agent))
