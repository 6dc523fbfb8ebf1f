"""Connect: a key for one agent, shown once, and code for each stack with that key in it."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse

from agents_app.actions import create_agent_key
from agents_app.models import Agent
from agents_app.pages.presenting import show
from agents_app.selectors import get_agent
from agents_app.snippets import list_snippets
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import revoke_key
from oktivo.accounts.selectors import list_keys
from oktivo.core.formats.platforms import KEY_PLACEHOLDER
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.web.forms import Form, errors_onto, posted
from oktivo.web.pages import FORM, POST, ActorRequest, go, page, toast
from tools_app.versions import resolve_lineup

_FORMATS = {"date": "2030-01-31", "date-time": "2030-01-31T14:30:00Z", "email": "ana@example.com"}


class KeyForm(Form):
    name = forms.CharField(label="Key name", max_length=200, initial="Agent server")


@page(Scope.AGENTS_READ, methods=FORM)
def show_snippets(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    form, token = KeyForm(posted(request)), ""
    if form.is_valid():
        with errors_onto(form):
            _, token = create_agent_key(actor, agent_id=agent.id, name=form.cleaned_data["name"])
    base_url = settings.PUBLIC_URL or request.build_absolute_uri("/")
    call: JsonObject = {}
    if example := _choose_example(agent):
        call = {"tool_name": example.tool_name, "arguments": _make_up(example.parameter_schema)}
    snippets = list_snippets(agent.id, base_url, token or KEY_PLACEHOLDER, **call)
    return show(
        request,
        "connect.html",
        agent,
        form=form,
        secret=token,
        placeholder=KEY_PLACEHOLDER,
        snippets=snippets,
        example=example,
        stack=next((s for s in snippets if s.slug == request.POST.get("stack")), snippets[0]),
        is_public=bool(settings.PUBLIC_URL),
        keys=list_keys(actor).filter(agent_id=agent.id, revoked_at=None).order_by("-id"),
    )


@page(methods=POST)
def revoke(request: ActorRequest, agent_id: str, key_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    revoke_key(request.actor, key_id=key_id)
    toast(request, "Key revoked")
    return go(request, reverse("agents:connect", args=[agent.id]))


def _choose_example(agent: Agent) -> ToolSpec | None:
    """The tool that snippets call: a read if there is one, since people run them as they are."""
    lineup = resolve_lineup(agent)
    specs = [tool.spec for tool in lineup.tools if lineup.agent.offers(tool.name)]
    return min(specs, key=lambda spec: (spec.kind == "local", spec.effect != "read"), default=None)


def _make_up(rules: Json) -> Json:
    """A plain value for a schema. It doesn't try to meet a pattern."""
    if not isinstance(rules, dict):
        return None
    if offered := rules.get("examples") or rules.get("enum"):
        return offered[0]
    kind = rules.get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = rules.get("properties", {})
            return {name: _make_up(properties.get(name)) for name in rules.get("required", ())}
        case "array":
            return [_make_up(rules.get("items"))]
        case "integer" | "number":
            return rules.get("minimum", 1)
        case "boolean":
            return True
    return rules.get("const", _FORMATS.get(rules.get("format", ""), "example"))
