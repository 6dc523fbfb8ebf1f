from typing import Any

from django import forms
from django.http import QueryDict
from pydantic.alias_generators import to_snake

from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import only_customer
from oktivo.connections.selectors import list_connections
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_DOCUMENT_BYTES
from oktivo.web.pages.agent_picker import agents_field
from oktivo.web.pages.auth_form import AuthForm
from oktivo.web.pages.choices import name_connection
from oktivo.web.pages.forms import AddressField, Form

_MISSING = {"file": "Choose a file", "text": "Paste the document", "url": "Enter its address"}


class SourceForm(Form):
    source = forms.ChoiceField(
        label="Document",
        choices=[("file", "Upload"), ("text", "Paste"), ("url", "From a URL")],
        initial="file",
        widget=forms.RadioSelect({"class": "segmented"}),
    )
    file = forms.FileField(
        label="JSON or YAML file",
        required=False,
        # The browser keeps the chosen file after an error, since a server can't fill it in again.
        widget=forms.FileInput({"hx-preserve": "true", "data-most-bytes": MAX_DOCUMENT_BYTES}),
    )
    text = forms.CharField(
        label="JSON or YAML",
        required=False,
        strip=False,
        widget=forms.Textarea(
            {"rows": 12, "class": "mono", "spellcheck": "false", "placeholder": "openapi: 3.1.0"}
        ),
    )
    url = AddressField(
        label="Document's URL",
        required=False,
        max_length=8000,
        widget=forms.TextInput({"placeholder": "https://api.example.com/openapi.json"}),
    )
    base_url = AddressField(
        label="Base URL (optional)",
        required=False,
        max_length=8000,
        help_text="Where the tools send their requests, if not to the server in the document.",
        widget=forms.TextInput({"placeholder": "https://api.example.com/v1"}),
    )

    def clean(self) -> None:
        source = self.cleaned_data.get("source")
        if source and source not in self.errors and not self.cleaned_data[source]:
            self.add_error(source, _MISSING[source])
        self.error_fields = {"document": source or ""}  # type: ignore[misc]


class SaveForm(Form):
    error_fields = {"connectionId": "connection"}

    connection = forms.ChoiceField(error_messages={"required": "Choose a connection"})
    name = forms.CharField(label="Connection's name", required=False, max_length=200)

    def __init__(self, data: QueryDict | None, actor: Actor, held: JsonObject, agent_id: str):
        usable = [
            each
            for each in list_connections(actor).select_related("customer").order_by("name")
            if actor.can_change(each.customer_id) and set(each.origins) & set(held["origins"])
        ]
        fitting = [(each.id, name_connection(actor, each)) for each in usable]
        # One host can serve several APIs, each with its own kind of credential.
        alike = [
            each.id
            for each in usable
            if not held["auth"] or _kind_of(each.public_auth) == _kind_of(held["auth"])
        ]
        usual = alike[0] if alike else "new" if held["auth"] else "none"
        if alike and not only_customer(actor):
            # Customers often use the same API, each with an account of its own.
            usual, fitting = "", [("", "Choose a connection"), *fitting]
        initial = {"connection": usual, "name": held["title"], "agent_ids": [agent_id]}
        super().__init__(data, initial=initial)
        fields: dict[str, Any] = self.fields
        fields["connection"].choices = [*fitting, ("new", "New connection"), ("none", "None")]
        fields["agent_ids"] = agents_field(actor, "Give the tools to")


def _kind_of(auth: JsonObject) -> list[str]:
    return [auth.get(key, "").lower() for key in ("type", "headerName", "queryName", "tokenUrl")]


def propose_auth(data: QueryDict | None, proposed: JsonObject | None) -> AuthForm:
    """Filled in from the document's security scheme, with its secret still to be entered."""
    form = AuthForm(data)
    form.initial.update({to_snake(k): v for k, v in (proposed or {"type": "bearer"}).items()})
    return form
