"""A credential's fields, for any page that takes one. No secret is written back into a page."""

from django import forms
from django.http import QueryDict
from pydantic.alias_generators import to_camel, to_snake

from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages.forms import EditForm, SecretField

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
_ENTERED = ("token", "username", "password", "client_secret")
_MOVED = (
    "Someone else changed where this credential goes while you were editing. "
    "Check it, and save again"
)


class AuthForm(EditForm):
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

    def __init__(
        self,
        data: QueryDict | None = None,
        *,
        stored: JsonObject | None = None,
        is_shared: bool = False,
    ) -> None:
        """Pass `is_shared` when other people can change the stored credential, unlike a draft's."""
        self.stored, self.sent, self.is_shared = stored or {}, data, is_shared
        super().__init__(data, initial={to_snake(k): v for k, v in self.stored.items()})
        self._shown_names = self.read_shown().get("secretNames")
        kind = self.stored.get("type", "")
        if kind == "basic" and "username" not in self.stored:
            # The API takes its key as the user name.
            self.fields["username"] = SecretField(label="User name")
        if data is None or data.get(self.add_prefix("type")) == kind:
            for name in _FIELDS.get(kind, ()):
                if isinstance(field := self.fields[name], SecretField):
                    field.is_set = True

    def describe_stored(self) -> JsonObject:
        return {**super().describe_stored(), "secretNames": self.stored.get("secretNames", [])}

    def is_valid_with(self, form: EditForm, *destination: str) -> bool:
        """Both are valid, and no secret is saved for a destination that its page didn't show."""
        if not all([form.is_valid(), self.is_valid()]):
            return False
        is_entered = self.edited & {*_ENTERED} or any(self._named().values())
        if is_entered and (form.stale & {*destination} or self.stale & {"type", "token_url"}):
            form.add_error(None, _MOVED)
        return not form.errors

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
        named = {name.strip(): value for name, value in rows if name.strip() or value}
        # Follow what someone else has added or removed since the page was shown.
        stored = self.stored.get("secretNames", [])
        shown = self._shown_names if isinstance(self._shown_names, list) else stored
        gone = [name for name in shown if name not in stored]
        added = {name: "" for name in stored if name not in shown}
        return added | {name: value for name, value in named.items() if value or name not in gone}
