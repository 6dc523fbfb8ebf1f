"""Connect: a key for one agent, shown once, and code for each stack with that key in it."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse

from agents_app.actions import create_agent_key
from agents_app.selectors import get_agent
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import revoke_key
from oktivo.accounts.selectors import found, list_keys
from oktivo.core.checks import placeholders_of
from oktivo.core.formats import PLATFORMS
from oktivo.core.formats.platforms import KEY_PLACEHOLDER
from oktivo.core.spec import ToolSpec
from oktivo.web.pages.agents.examples import make_up_caller, write_snippets
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, toast
from oktivo.web.pages.forms import Form, errors_onto, posted
from tools_app.versions import resolve_agent


class AgentKeyForm(Form):
    name = forms.CharField(label="Key name", max_length=200, initial="Agent server")


@page(Scope.AGENTS_READ, methods=FORM)
def show_snippets(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor, agent = request.actor, get_agent(request.actor, agent_id)
    form, token = AgentKeyForm(posted(request)), ""
    if form.is_valid():
        with errors_onto(form):
            _, token = create_agent_key(actor, agent_id=agent.id, name=form.cleaned_data["name"])
    resolved = resolve_agent(agent)
    specs = [tool.spec for tool in resolved.tools if resolved.agent.offers(tool.name)]
    example = min((spec for spec in specs if not spec.hidden), key=_rank_example, default=None)
    caller = make_up_caller(specs, resolved.agent.variables)
    snippets = write_snippets(request, agent.id, example, token, caller)
    return show(
        request,
        "connect.html",
        agent,
        form=form,
        secret=token,
        placeholder=KEY_PLACEHOLDER,
        snippets=snippets,
        example=example,
        needed=[*(f"user.{name}" for name in caller.get("user", ())), *caller.get("variables", ())],
        stack=next((s for s in snippets if s.slug == request.POST.get("stack")), snippets[0]),
        is_public=bool(settings.PUBLIC_URL),
        platforms=",".join(PLATFORMS),
        keys=list_keys(actor)
        .filter(agent_id=agent.id, revoked_at=None)
        .select_related("created_by")
        .order_by("-id"),
    )


@page(methods=POST)
def revoke(request: ActorRequest, agent_id: str, key_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    key = found(list_keys(request.actor).filter(agent_id=agent.id), key_id, "Key")
    revoke_key(request.actor, key_id=key.id)
    toast(request, "Key revoked")
    return go(request, reverse("agents:connect", args=[agent.id]))


def _rank_example(spec: ToolSpec) -> tuple[bool, ...]:
    """People run snippets as they are, so the best is a read that needs no earlier step."""
    needs_saved = any(each.source == "saved" for each in placeholders_of(spec))
    has_gate = spec.requires or spec.reply_requires or spec.read_back or spec.requires_confirmation
    can_run = spec.traits.has_endpoint or spec.mock
    return not can_run, spec.effect != "read", needs_saved, bool(has_gate)
