"""A new connection for one slot: its address and its credential."""

from django import forms
from django.http import QueryDict
from pydantic.alias_generators import to_snake

from agents_app.models import Agent
from oktivo.web.pages.auth_form import AuthForm
from oktivo.web.pages.forms import AddressField, Form
from tools_app.actions.new_customer import NewConnection, describe_slot

# How the service takes a credential. None of these is secret, or says where a secret is sent.
_ALIKE = ("type", "grant", "headerName", "queryName", "scope", "clientAuth", "tokenPath")


class SlotAuthForm(AuthForm):
    def __init__(self, data: QueryDict | None, prefix: str, secret_names: list[str]) -> None:
        self.prefix, self._secret_names = prefix, secret_names
        super().__init__(data)

    @property
    def secret_rows(self) -> list[tuple[str, bool]]:
        return super().secret_rows or [(name, False) for name in self._secret_names]


class SlotForm(Form):
    """It starts from how `model` fills that slot. Its prefixes are the paths of its errors."""

    is_for_another_customer = False

    base_url = AddressField(
        label="Address",
        required=False,
        widget=forms.TextInput({"class": "mono", "placeholder": "https://clinic.example.com/api"}),
    )

    def __init__(self, data: QueryDict | None, slot: str, model: Agent) -> None:
        super().__init__(data, prefix=f"connections.{slot}")
        self.slot, self.bound = slot, model.bound_connections.get(slot)
        self.needs = needs = describe_slot(
            model, slot, is_for_another_customer=self.is_for_another_customer
        )
        self.tool_names = sorted({spec.tool_name for spec in needs.specs})
        help_text = "Each tool's path is added to it."
        if needs.common_origins:
            help_text = f"Leave it empty to use {', '.join(needs.common_origins)}."
        elif paths := [spec.path for spec in needs.specs if spec.path]:
            help_text = f"Each tool's path is added to it, such as {paths[0]}."
        self.fields["base_url"].help_text = help_text
        self.auth = SlotAuthForm(data, f"{self.prefix}.auth", sorted(needs.secret_names))
        alike = self.bound.public_auth if self.bound else {"type": "bearer"}
        self.auth.initial.update({to_snake(name): alike[name] for name in _ALIKE if name in alike})

    def to_connection(self) -> NewConnection | None:
        """None while either form has errors."""
        if not all([self.is_valid(), self.auth.is_valid()]):
            return None
        return NewConnection(self.cleaned_data["base_url"], self.auth.to_auth())
