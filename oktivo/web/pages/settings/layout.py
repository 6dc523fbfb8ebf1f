"""What the settings pages share: the features' labels, and the page that is one form."""

from typing import Any

from django.forms import BaseForm
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Feature
from oktivo.web.pages.base import ActorRequest, go, toast

FEATURES = {
    Feature.DYNAMIC_TOOLS.value: "Dynamic tools",
    Feature.IVR_CALL_TRANSFER.value: "IVR & call transfer",
}
_PARENTS = {
    "connections": "Integrations",
    "customers": "Customers",
    "users": "Users",
    "keys": "API keys",
    "organizations": "Superadmin",
}


def show_form(
    request: ActorRequest, parent: str, heading: str, *forms: BaseForm, **context: Any
) -> HttpResponse:
    """Renders a form page under the list `parent`. A `secret` and `secret_name` are shown once."""
    back = {"back": reverse(f"settings:{parent}"), "parent": _PARENTS[parent]}
    return render(
        request, "settings/form.html", {"heading": heading, "forms": forms, **back, **context}
    )


def finish(request: ActorRequest, parent: str, news: str) -> HttpResponse:
    toast(request, news)
    return go(request, reverse(f"settings:{parent}"))
