"""What the settings pages share: their choices, and the page that is one form."""

from typing import Any

from django.forms import BaseForm, ChoiceField
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Actor, Feature
from oktivo.accounts.selectors import list_customers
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


def customer_choices(actor: Actor) -> list[tuple[str, str]]:
    return list(list_customers(actor).order_by("name").values_list("id", "name"))


class OwnerField(ChoiceField):
    """Who something is for. It cleans to "" for the whole organization.

    With `must_choose` nothing is chosen beforehand, so that no hurried save is for everyone.
    """

    _WHOLE = "organization"

    def __init__(self, label: str, whole: str, others: list[Any], *, must_choose: bool) -> None:
        first = [("", "Choose…"), (self._WHOLE, whole)] if must_choose else [("", whole)]
        super().__init__(label=label, choices=[*first, *others], required=must_choose)
        self.error_messages["required"] = "Choose who it is for"

    def clean(self, value: Any) -> str:
        chosen: str = super().clean(value)
        return "" if chosen == self._WHOLE else chosen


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
