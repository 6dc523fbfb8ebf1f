"""The list of agents, where they are also created and deleted."""

from django import forms
from django.db.models import Q
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.vary import vary_on_headers

from agents_app.actions import create_agent
from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Scope
from oktivo.core.agent import time_zones
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.choices import customer_choices
from oktivo.web.pages.forms import Form, errors_onto, posted
from tools_app.actions.agents import remove_agent
from tools_app.actions.links import count_tools


class NewAgentForm(Form):
    error_fields = {"customerUID": "customer"}

    name = forms.CharField(
        max_length=200, widget=forms.TextInput({"autofocus": True, "placeholder": "Front desk"})
    )


@page(Scope.AGENTS_READ)
@vary_on_headers("HX-Request", "HX-Target")
def show_agents(request: ActorRequest) -> HttpResponse:
    q, matches = request.GET.get("q", "").strip(), list_agents(request.actor)
    if q:
        matches = matches.filter(Q(name__icontains=q) | Q(customer__name__icontains=q) | Q(id=q))
    agents = paginate(request, matches.order_by(Lower("name"), "id"))
    counts = count_tools([agent.id for agent in agents])
    context = {
        "q": q,
        "page": agents,
        "rows": [(agent, counts[agent.id]) for agent in agents],
        "can_write": Scope.AGENTS_WRITE in request.actor.scopes,
    }
    part = "#rows" if request.htmx.target == "agent-rows" else ""
    return render(request, f"agents/list.html{part}", context)


@page(Scope.AGENTS_WRITE, methods=FORM)
def add_agent(request: ActorRequest) -> HttpResponse:
    form, customers = NewAgentForm(posted(request)), customer_choices(request.actor)
    if len(customers) > 1:
        form.fields["customer"] = forms.ChoiceField(
            choices=[("", "Choose a customer"), *customers],
            help_text="An agent can't be moved to another customer later.",
        )
    if form.is_valid():
        with errors_onto(form):
            zone = time_zones().get(timezone.get_current_timezone_name().lower(), "UTC")
            fields = {"name": form.cleaned_data["name"], "timeZone": zone}
            customer_id = form.cleaned_data.get("customer")
            agent = create_agent(request.actor, fields=fields, customer_id=customer_id)
            toast(request, "Agent created")
            return go(request, reverse("agents:setup", args=[agent.id]))
    labels = {"heading": "Create an agent", "parent": "Agents", "submit": "Create agent"}
    context = {"forms": [form], "back": reverse("agents:list"), **labels}
    return render(request, "settings/form.html", context)


@page(methods=POST)
def remove(request: ActorRequest, agent_id: str) -> HttpResponse:
    name = get_agent(request.actor, agent_id).name
    remove_agent(request.actor, agent_id=agent_id)
    toast(request, f"{name} deleted")
    return go(request, reverse("agents:list"))
