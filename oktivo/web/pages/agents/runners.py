"""An agent's runners, and the buttons that pause, resume and stop them."""

from django.http import HttpResponse

from agents_app.models.runner import CONTROLS
from agents_app.runners import delete_runner, list_runners, send_command
from agents_app.selectors import get_agent
from oktivo.accounts.access import Scope
from oktivo.core.api_model import ApiModel, Name
from oktivo.core.errors import Invalid
from oktivo.web.pages.agents.layout import show
from oktivo.web.pages.base import POST, ActorRequest, page, toast


class Order(ApiModel):
    name: Name
    command: Name


@page(Scope.AGENTS_READ)
def show_runners(request: ActorRequest, agent_id: str) -> HttpResponse:
    return _show(request, agent_id)


@page(methods=POST)
def command_runner(request: ActorRequest, agent_id: str) -> HttpResponse:
    actor = request.actor
    order = Order.parse({field: request.POST.get(field) for field in Order.model_fields})
    if order.command == "remove":
        delete_runner(actor, agent_id=agent_id, name=order.name)
        toast(request, "Runner removed")
    elif order.command in CONTROLS:
        runner = send_command(actor, agent_id=agent_id, name=order.name, command=order.command)
        toast(request, f"{runner.title} will {order.command} when it next reports in")
    else:
        raise Invalid.about("command", f"Choose one of {', '.join(CONTROLS)} and remove")
    return _show(request, agent_id)


def _show(request: ActorRequest, agent_id: str) -> HttpResponse:
    agent, runners = get_agent(request.actor, agent_id), list_runners(request.actor, agent_id)
    return show(request, "runners.html", agent, runners=runners)
