"""One form for a new customer: a name, an agent to copy, and what fills each of its slots."""

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from agents_app.models import Agent
from agents_app.selectors import get_agent, list_agent_names
from oktivo.accounts.access import Actor
from oktivo.connections.selectors import list_connections
from oktivo.core.agent import time_zones
from oktivo.web.one_time_links import connect_url
from oktivo.web.pages.base import FORM, ActorRequest, page
from oktivo.web.pages.choices import name_agents
from oktivo.web.pages.forms import Form, errors_onto, posted
from oktivo.web.pages.slot_form import SlotForm
from oktivo.web.pages.tools.packs import AnswersForm
from tools_app.actions.new_customer import NewConnection, set_up_customer
from tools_app.packs.catalog import find_pack
from tools_app.selectors import tools_of


class NewCustomerForm(Form):
    name = forms.CharField(label="Customer's name", max_length=200)
    agent = forms.ChoiceField(
        label="Agent to copy",
        help_text="The copy gets its instructions, settings and tools, and none of its keys.",
    )
    time_zone = forms.ChoiceField(
        required=False,
        choices=lambda: [
            ("", "The same as the copied agent's"),
            *((zone, zone) for zone in sorted(time_zones().values())),
        ],
        help_text="Their callers' dates and times are in this zone.",
    )


class CopiedSlotForm(SlotForm):
    is_for_another_customer = True

    def __init__(self, data: QueryDict | None, slot: str, model: Agent, actor: Actor) -> None:
        super().__init__(data, slot, model)
        self.pack = find_pack(slot, self.needs.common_origins, self.needs.secret_names)
        self.answers = AnswersForm(data, self.pack) if self.pack else None
        details = f"{self.pack.name} details" if self.pack else "address and key"
        choices = [("key", f"Enter their {details}")]
        if self.bound and self.bound.can_lend_app:
            choices.insert(0, ("link", "Send them a link to sign in"))
        shared = list_connections(actor).filter(customer=None).order_by("name")
        choices += [(each.id, f"Use the organization's {each.name}") for each in shared]
        self.fields["source"] = forms.ChoiceField(
            label="Connection", choices=[*choices, ("later", "Set it up later")]
        )

    def to_filling(self) -> NewConnection | str | None:
        """A new connection, a shared one's id, or "" for none. None while it has errors."""
        if not self.is_valid():
            return None
        source: str = self.cleaned_data["source"]
        if source == "link":
            return NewConnection(self.cleaned_data["base_url"], None)
        if source == "key" and self.pack and self.answers:
            if self.answers.is_valid():
                with errors_onto(self.answers):
                    connection = self.pack.fill_connection(self.answers.cleaned_data)
                    return NewConnection("", connection["auth"])
            return None
        if source == "key":
            return self.to_connection()
        return "" if source == "later" else source


@page(methods=FORM, role="admin")
def add_customer(request: ActorRequest) -> HttpResponse:
    actor, data = request.actor, posted(request)
    agents = name_agents(list_agent_names(actor))
    agent_id = request.POST.get("agent") or request.GET.get("agent", "")
    form = NewCustomerForm(data, initial={"agent": agent_id})
    form.fields["agent"].choices = [("", "Choose…"), *agents.items()]  # type: ignore[attr-defined]
    form.fields["agent"].widget.attrs |= {
        "hx-get": request.path,
        "hx-params": "agent",
        "hx-target": "#slots",
        "hx-select": "#slots",
        "hx-sync": "this:replace",
    }
    slots = _ask_slots(actor, data, get_agent(actor, agent_id)) if agent_id else []
    fillings = {each.slot: each.to_filling() for each in slots}
    if form.is_valid() and None not in fillings.values():
        with errors_onto(form, *slots, *(each.auth for each in slots)):
            made = set_up_customer(
                actor,
                name=form.cleaned_data["name"],
                source_id=agent_id,
                time_zone=form.cleaned_data["time_zone"],
                slots={slot: filling for slot, filling in fillings.items() if filling},
            )
            links = {slot: connect_url(request, token) for slot, token in made.link_tokens.items()}
            return render(request, "settings/new_customer.html", {"made": made, "links": links})
    context = {"form": form, "slots": slots, "has_agent": bool(agent_id)}
    return render(request, "settings/new_customer.html", context)


def _ask_slots(actor: Actor, data: QueryDict | None, model: Agent) -> list[CopiedSlotForm]:
    # The customer's own shared tools stay behind, so their slots need no filling.
    copied = [tool for tool in tools_of(model) if not (tool.is_shared and tool.customer_id)]
    names = {slot for tool in copied if (slot := tool.spec.connection_slot)}
    return [CopiedSlotForm(data, slot, model, actor) for slot in sorted(names)]
