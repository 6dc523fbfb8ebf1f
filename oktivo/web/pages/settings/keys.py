"""An organization's API keys. A key is shown once, when it is made."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from agents_app.actions import create_agent_key
from agents_app.selectors import list_agents
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import create_key, revoke_key
from oktivo.accounts.selectors import list_keys
from oktivo.web.pages.base import FORM, POST, ActorRequest, page, paginate
from oktivo.web.pages.choices import OwnerField, customer_choices, name_agents
from oktivo.web.pages.forms import Form, described, errors_onto, posted
from oktivo.web.pages.settings.layout import finish, show_form

_SCOPES = {
    Scope.INVOKE: (
        "List and run an agent's tools, chat, and approve or decline held calls. Set who a caller "
        "is, erase a conversation with its logs, and manage runners. "
        "An agent server needs only this"
    ),
    Scope.TOOLS_READ: (
        "See tools, their history and their agents, connections and MCP servers, but no secrets"
    ),
    Scope.TOOLS_WRITE: (
        "Add, import, change, restore and delete tools, connections and MCP servers, and choose a "
        "tool's agents. Send real test requests with stored credentials, and read the replies"
    ),
    Scope.AGENTS_READ: "See customers, and agents with their settings, tools and versions",
    Scope.AGENTS_WRITE: (
        "Add, change, publish and delete agents, and link tools to them. See secret variables. "
        "Store and delete end users' credentials"
    ),
    Scope.LOGS_READ: "See call logs, with what callers said and what tools answered",
    Scope.LOGS_WRITE: "Erase a caller or a conversation, with its logs, chats and credentials",
    Scope.ORG_MANAGE: (
        "Add, change and delete customers, and create and revoke keys. "
        "See and replace the signing secret, and see and change where alerts go"
    ),
}


class KeyForm(Form):
    name = forms.CharField(max_length=200, help_text="Where it will be used.")
    scopes = forms.MultipleChoiceField(
        choices=[(scope.value, described(scope, text)) for scope, text in _SCOPES.items()],
        initial=[Scope.INVOKE],
        error_messages={"required": "Choose at least one scope"},
        widget=forms.CheckboxSelectMultiple({"class": "checks whole-list"}),
    )


@page(role="admin")
def show_keys(request: ActorRequest) -> HttpResponse:
    live = list_keys(request.actor).filter(revoked_at=None)
    keys = paginate(request, live.select_related("customer", "created_by").order_by("-id"))
    agents = name_agents(list_agents(request.actor))
    rows = [(key, agents.get(key.agent_id or "", "A deleted agent")) for key in keys]
    return render(request, "settings/keys.html", {"page": keys, "rows": rows})


@page(methods=FORM, role="admin")
def add_key(request: ActorRequest) -> HttpResponse:
    actor, form = request.actor, KeyForm(posted(request))
    agents = name_agents(list_agents(actor))
    customers = customer_choices(actor)
    groups = [("One customer", customers), ("One agent", list(agents.items()))]
    form.fields["limit"] = OwnerField(
        "Works for", "The whole organization", groups, must_choose=len(customers) > 1
    )
    if form.is_valid():
        name, scopes, limit = (form.cleaned_data[field] for field in ("name", "scopes", "limit"))
        with errors_onto(form):
            if limit in agents:
                key, token = create_agent_key(actor, agent_id=limit, name=name, scopes=scopes)
            else:
                key, token = create_key(actor, name=name, scopes=scopes, customer_id=limit)
            return show_form(request, "keys", "Key created", secret=token, secret_name=key.name)
    return show_form(request, "keys", "Create an API key", form, submit="Create key")


@page(methods=POST, role="admin")
def revoke(request: ActorRequest, key_id: str) -> HttpResponse:
    revoke_key(request.actor, key_id=key_id)
    return finish(request, "keys", "Key revoked")
