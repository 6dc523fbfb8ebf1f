"""Installing a pack: its credential and a few values, for one customer's agents."""

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.utils.timezone import get_current_timezone_name

from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.web.pages.agent_picker import agents_field
from oktivo.web.pages.agents.forms import TimeZoneSelect
from oktivo.web.pages.base import FORM, ActorRequest, page, site_url
from oktivo.web.pages.choices import customer_choices
from oktivo.web.pages.forms import Form, SecretField, errors_onto, posted
from tools_app.packs.actions import install_pack
from tools_app.packs.catalog import Pack


class AnswersForm(Form):
    def __init__(self, data: QueryDict | None, pack: Pack) -> None:
        super().__init__(data)
        self.error_fields = {each.name: each.name for each in pack.questions}  # type: ignore[misc]
        for question in pack.questions:
            kind = SecretField if question.is_secret else forms.CharField
            field = self.fields[question.name] = kind(label=question.label, help_text=question.help)
            # The pack's own message says what a missing answer should be.
            field.required = False
            if question.name.endswith("TIME_ZONE"):
                field.widget, field.initial = TimeZoneSelect(), get_current_timezone_name()


class AgentsForm(Form):
    def __init__(self, data: QueryDict | None, actor: Actor, asked: str, path: str) -> None:
        super().__init__(data, initial={"customer": asked})
        customers = dict(customer_choices(actor))
        if len(customers) == 1:
            [asked] = customers
        else:
            reload = {"hx-get": path, "hx-params": "customer", "hx-sync": "this:replace"}
            self.fields["customer"] = forms.ChoiceField(
                choices=[("", "Choose…"), *customers.items()],
                error_messages={"required": "Choose whose account this is"},
                widget=forms.Select({**reload, "hx-target": "#agents", "hx-select": "#agents"}),
            )
        self.customer_id = asked if asked in customers else ""
        if self.customer_id:
            self.fields["agents"] = agents_field(actor, "Agents", customer_id=asked)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def install(request: ActorRequest, pack: Pack) -> HttpResponse:
    actor, data = request.actor, posted(request)
    answers = AnswersForm(data, pack)
    owner = AgentsForm(data, actor, (data or request.GET).get("customer", ""), request.path)
    if answers.is_valid() and owner.is_valid():
        with errors_onto(answers, owner):
            done = install_pack(
                actor,
                pack=pack,
                customer_id=owner.customer_id,
                agent_ids=owner.cleaned_data["agents"],
                answers=answers.cleaned_data,
            )
            return render(request, "tools/pack_installed.html", {"pack": pack, "done": done})
    document = pack.read()
    signs_in = "authorizeUrl" in document.connections[0]["auth"]
    context = {
        "pack": pack,
        "tools": document.shared_tools,
        "answers": answers,
        "owner": owner,
        "redirect_url": site_url(request) + reverse("connect:callback") if signs_in else "",
    }
    return render(request, "tools/pack_install.html", context)
