"""A credential's fields, for any page that takes one. No secret is written back into a page."""

from django import forms
from django.http import QueryDict
from pydantic.alias_generators import to_camel, to_snake

from oktivo.core.jsonvalue import JsonObject
from oktivo.web.forms import Form, SecretField

AUTH_TYPES = {
    "none": "None",
    "bearer": "Bearer token",
    "api_key": "API key",
    "basic": "Basic",
    "oauth2": "OAuth 2.0",
}
_FIELDS = {
    "bearer": ("token",),
    "api_key": ("token", "header_name", "query_name"),
    "basic": ("username", "password"),
    "oauth2": ("token_url", "client_id", "client_secret", "scope", "client_auth"),
}


class AuthForm(Form):
    """`stored` is `Auth.public()`, and `to_auth()` is for `Auth.updated`."""

    prefix = "auth"
    template_name = "forms/auth.html"

    type = forms.ChoiceField(
        label="Authentication",
        choices=list(AUTH_TYPES.items()),
        initial="none",
        widget=forms.RadioSelect({"class": "segmented"}),
    )
    token = SecretField(label="Token or key")
    header_name = forms.CharField(required=False, help_text="X-API-Key, if both are left empty.")
    query_name = forms.CharField(label="Or query parameter", required=False)
    username = forms.CharField(label="User name", required=False)
    password = SecretField(strip=False)
    token_url = forms.CharField(label="Token URL", required=False)
    client_id = forms.CharField(label="Client ID", required=False)
    client_secret = SecretField()
    scope = forms.CharField(required=False, help_text="Optional. Separate several with spaces.")
    client_auth = forms.ChoiceField(
        label="Send the client's credentials",
        required=False,
        choices=[("basic", "In a Basic header"), ("body", "In the request body")],
    )

    def __init__(self, data: QueryDict | None = None, *, stored: JsonObject | None = None) -> None:
        self.stored, self.sent = stored or {}, data
        super().__init__(data, initial={to_snake(k): v for k, v in self.stored.items()})
        kind = self.stored.get("type", "")
        if kind == "basic" and "username" not in self.stored:
            # The API takes its key as the user name.
            self.fields["username"] = SecretField(label="User name")
        if data is None or data.get(self.add_prefix("type")) == kind:
            for name in _FIELDS.get(kind, ()):
                if isinstance(field := self.fields[name], SecretField):
                    field.is_set = True

    @property
    def secret_rows(self) -> list[tuple[str, bool]]:
        """Each named secret's name, and whether it is stored."""
        stored = self.stored.get("secretNames", [])
        return [(name, name in stored) for name in (self._named() if self.is_bound else stored)]

    def to_auth(self) -> JsonObject:
        kind, stored = self.cleaned_data["type"], self.stored.get("secretNames", [])
        auth: JsonObject = {"type": kind}
        for name in _FIELDS.get(kind, ()):
            value = self.cleaned_data[name]
            if value or not (isinstance(self.fields[name], SecretField) or name == "client_auth"):
                auth[to_camel(name)] = value
        named = self._named()
        removed = {name: None for name in stored if name not in named}
        entered = {name: value for name, value in named.items() if value or name not in stored}
        return {**auth, "secrets": {**removed, **entered}}

    def _named(self) -> dict[str, str]:
        sent = self.sent or QueryDict()
        names, values = (sent.getlist(self.add_prefix(f"secret_{n}")) for n in ("name", "value"))
        rows = zip(names, values, strict=False)
        return {name.strip(): value for name, value in rows if name.strip() or value}
