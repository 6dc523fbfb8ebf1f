"""The layout that an agent's pages share."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from agents_app.models import Agent
from oktivo.accounts.access import Scope
from oktivo.web.pages.base import ActorRequest


def show(request: ActorRequest, template: str, agent: Agent, **context: Any) -> HttpResponse:
    shared = {"agent": agent, "can_write": Scope.AGENTS_WRITE in request.actor.scopes}
    return render(request, f"agents/{template}", shared | context)
