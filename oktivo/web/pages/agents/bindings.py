"""Which connection fills each of an agent's slots."""

from django import forms
from django.http import HttpResponse, QueryDict
from django.urls import reverse

from agents_app.actions import update_agent
from agents_app.models import Agent
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Scope
from oktivo.connections.selectors import list_connections
from oktivo.core.agent import AgentSpec
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.forms import EditForm, errors_onto, posted
from oktivo.web.pages.slot_form import SlotForm
from tools_app.actions.new_customer import bind_new_connection
from tools_app.bindings import explain_unfilled, name_bound
from tools_app.models import Tool
from tools_app.versions import list_slot_tools


class BindingsForm(EditForm):
    def __init__(self, data: QueryDict | None, actor: Actor, agent: Agent, extra: str) -> None:
        """`extra` is a slot to offer although no tool has it yet."""
        super().__init__(data)
        self.agent = agent
        self.tools: dict[str, list[Tool]] = {s: [] for s in (*agent.spec.connections, extra) if s}
        for tool in list_slot_tools(agent):
            self.tools.setdefault(tool.spec.connection_slot or "", []).append(tool)
        visible = list_connections(actor).select_related("customer").order_by("name")
        offered = [
            each
            for each in visible
            if each.serves(agent.customer_id) and actor.can_change(each.customer_id)
        ]
        for slot in sorted(self.tools):
            bound = agent.bound_connections.get(slot)
            choices = {
                each.id: " · ".join(name_bound(actor, each)) for each in (*offered, bound) if each
            }
            self.fields[f"connections_{slot}"] = forms.ChoiceField(
                label=f"Connection for {slot}",
                choices=[("", "None"), *choices.items()],
                initial=bound.id if bound else "",
                required=False,
            )

    def to_bindings(self) -> JsonObject:
        return {slot: self.cleaned_data[f"connections_{slot}"] for slot in self.tools}

    @property
    def rows(self) -> list[JsonObject]:
        return [
            {
                "slot": slot,
                "field": self[f"connections_{slot}"],
                "connection": self.agent.bound_connections.get(slot),
                "tool_names": sorted({tool.name for tool in tools}),
                "problems": {
                    tool.name: problem
                    for tool in tools
                    if (problem := explain_unfilled(tool, self.agent))
                },
            }
            for slot, tools in sorted(self.tools.items())
        ]


@page(Scope.AGENTS_READ, methods=FORM)
def edit_bindings(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    form = BindingsForm(posted(request), actor, agent, _read_slot(request))
    if form.is_bound:
        actor.require(Scope.AGENTS_WRITE)
    if form.is_valid():
        with errors_onto(form):
            update_agent(actor, agent_id=agent.id, changes={"connections": form.to_bindings()})
            toast(request, "Saved. The next call uses these connections")
            return go(request, request.path)
    return show(request, "bindings.html", agent, form=form)


@page(Scope.AGENTS_WRITE, methods=FORM)
def add_binding(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    back = reverse("agents:bindings", args=[agent.id])
    if not (slot := _read_slot(request)):
        return go(request, back)
    form = SlotForm(posted(request), slot, agent)
    if wanted := form.to_connection():
        with errors_onto(form, form.auth):
            connection = bind_new_connection(actor, agent_id=agent.id, slot=slot, wanted=wanted)
            toast(request, f"The new connection fills {slot}")
            sign_in = reverse("connect:connection", args=[connection.id])
            return go(request, sign_in if connection.needs_sign_in else back)
    return show(request, "new_binding.html", agent, form=form, back=back)


def _read_slot(request: ActorRequest) -> str:
    slot = request.GET.get("slot", "").strip().lower()
    try:
        AgentSpec.parse({"name": "Any", "connections": {slot: "any"} if slot else {}})
    except Invalid as refusal:
        raise Invalid(next(iter(refusal.errors.values()))[0]) from None
    return slot
