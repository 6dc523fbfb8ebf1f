"""The agent editor. Each of its four steps has an address, and saves by itself."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone

from agents_app.actions import update_agent
from agents_app.models import Agent
from agents_app.runners import list_runners
from agents_app.selectors import get_agent
from oktivo.accounts.access import Actor, Feature, Scope, require_feature
from oktivo.connections.actions import create_connection
from oktivo.core.agent import PROVIDER_URLS
from oktivo.core.transfers import TRANSFER_TOOL
from oktivo.web.pages.agents.forms import SetupForm, StepForm, TransfersForm, VoiceForm
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.agents.toolset import list_tool_rows
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.forms import errors_onto, posted
from tools_app.selectors import require_tools

_STEPS = {
    "setup": "Agent Setup",
    "voice": "Voice & Settings",
    "tools": "Tools & Transfers",
    "analysis": "Analysis",
}


@page(Scope.AGENTS_READ, methods=FORM)
def edit_setup(request: ActorRequest, agent_id: str) -> HttpResponse:
    form = SetupForm(posted(request), request.actor, get_agent(request.actor, agent_id))
    runners = list_runners(request.actor, agent_id)
    return _save(request, "setup", form) or _show(
        request, "setup", form.agent, form=form, runners=runners
    )


@page(Scope.AGENTS_READ, methods=FORM)
def edit_voice(request: ActorRequest, agent_id: str) -> HttpResponse:
    form = VoiceForm(posted(request), request.actor, get_agent(request.actor, agent_id))
    return _save(request, "voice", form) or _show(request, "voice", form.agent, form=form)


@page(Scope.AGENTS_READ, methods=FORM)
def edit_tools(request: ActorRequest, agent_id: str) -> HttpResponse:
    agent = get_agent(request.actor, agent_id)
    features, context = agent.customer.active_features, dict[str, Any]()
    if request.method == "POST":
        require_feature(features, Feature.IVR_CALL_TRANSFER)
    if Feature.IVR_CALL_TRANSFER in features:
        context["form"] = form = TransfersForm(posted(request), request.actor, agent)
        if saved := _save(request, "tools", form):
            return saved
        spec = agent.spec
        context["lacks_transfer"] = (
            spec.transfers and spec.allow_tool_use and not spec.offers(TRANSFER_TOOL)
        )
    else:
        require_tools(agent)
    if Feature.DYNAMIC_TOOLS in features:
        context["toolset"] = list_tool_rows(agent)
    return _show(request, "tools", agent, **context)


@page(Scope.LOGS_READ)
def show_analysis(request: ActorRequest, agent_id: str) -> HttpResponse:
    return _show(request, "analysis", get_agent(request.actor, agent_id))


def _list_steps(agent: Agent) -> list[str]:
    return [step for step in _STEPS if step != "tools" or agent.customer.active_features]


def _next_url(agent: Agent, step: str) -> str:
    steps = _list_steps(agent)
    following = steps[steps.index(step) + 1 :]
    return reverse(f"agents:{following[0]}", args=[agent.id]) if following else ""


def _show(request: ActorRequest, step: str, agent: Agent, **context: Any) -> HttpResponse:
    steps = [
        (_STEPS[name], reverse(f"agents:{name}", args=[agent.id]), name == step)
        for name in _list_steps(agent)
    ]
    place = {"steps": steps, "step_title": _STEPS[step], "next_url": _next_url(agent, step)}
    return show(request, f"{step}.html", agent, **place, **context)


def _save(request: ActorRequest, step: str, form: StepForm) -> HttpResponse | None:
    """Returns the next URL, or None while the form is empty or has errors."""
    actor, agent = request.actor, form.agent
    if form.is_bound:
        actor.require(Scope.AGENTS_WRITE)
    if not form.is_valid():
        return None
    with errors_onto(form):
        changes = form.to_changes()
        # A new key is kept only if the agent is saved too.
        with transaction.atomic():
            if isinstance(form, SetupForm) and form.has_new_key:
                changes["model"]["connectionId"] = _keep_key(actor, form)
            update_agent(actor, agent_id=agent.id, changes=changes)
        pinned = f". Calls still run version {agent.live_version}" if agent.live_version else ""
        toast(request, f"Saved{pinned}")
        return go(request, _next_url(agent, step) if "continue" in request.POST else request.path)
    return None


def _keep_key(actor: Actor, form: SetupForm) -> str:
    sent = form.cleaned_data
    fields = {
        "name": f"Model key for {sent['name'][:150]} ({timezone.localtime():%Y-%m-%d %H:%M:%S})",
        "origins": [sent["model_base_url"] or PROVIDER_URLS[sent["model_provider"]]],
        "customerUID": form.agent.customer_id,
        "auth": {"type": "bearer", "token": sent["model_key"]},
    }
    return create_connection(actor, fields=fields).id
