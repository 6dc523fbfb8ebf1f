"""The checkboxes by which tools are given to agents."""

from collections.abc import Collection

from django import forms

from oktivo.accounts.access import Actor
from oktivo.web.pages.forms import described
from tools_app.selectors import list_assignable_agents


def agents_field(
    actor: Actor, label: str, *, customer_id: str | None = None, also: Collection[str] = ()
) -> forms.MultipleChoiceField:
    agents = list_assignable_agents(actor, customer_id=customer_id, also=also)
    return forms.MultipleChoiceField(
        label=label,
        required=False,
        choices=[(key, described(name, customer)) for key, name, customer in agents],
        widget=forms.CheckboxSelectMultiple({"class": "checks"}),
    )
