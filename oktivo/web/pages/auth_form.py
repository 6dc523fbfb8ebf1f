"""A credential's fields, for any page that takes one. No secret is written back into a page."""

import json
from contextlib import suppress

from django import forms
from django.http import QueryDict
from pydantic.alias_generators import to_camel, to_snake

from oktivo.core.auth import AUTH_FIELDS, OPTIONAL_SECRETS, SECRET_FIELDS
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.login_body import lift_secrets, parse_login_body
from oktivo.web.pages.forms import AddressField, EditForm, SecretField

AUTH_TYPES = {
    "none": "None",
    "bearer": "Bearer token",
    "api_key": "API key",
    "basic": "Basic",
    "oauth2": "OAuth 2.0",
    "login": "Login",
}
_GRANTS = {
    "client_credentials": "With a client ID and secret",
    "authorization_code": "Someone signs in at the provider",
    "jwt_bearer": "With a service account's key",
}
_PARAMS = ("token_params", "authorize_params")
_ENTERED = ("username", "password", "login_body", *map(to_snake, SECRET_FIELDS))
_DESTINATION = frozenset({"type", "grant", "token_url", "login_url"})
_MOVED = (
    "Someone else changed where this credential goes while you were editing. "
    "Check it, and save again"
)


def _lines_field(label: str, placeholder: str, help_text: str, rows: int = 2) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "class": "mono", "placeholder": placeholder})
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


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
    header_name = forms.CharField(
        required=False,
        help_text="If left empty, a key goes in X-API-Key and a login's token as a bearer token.",
    )
    query_name = forms.CharField(label="Or query parameter", required=False)
    username = forms.CharField(label="User name", required=False)
    password = SecretField(strip=False)
    token_url = AddressField(label="Token URL", required=False)
    client_id = forms.CharField(label="Client ID", required=False)
    client_secret = SecretField()
    scope = forms.CharField(required=False, help_text="Optional. Separate several with spaces.")
    client_auth = forms.ChoiceField(
        label="Send the client's credentials",
        required=False,
        choices=[("basic", "In a Basic header"), ("body", "In the request body")],
    )
    grant = forms.ChoiceField(
        label="How it gets access", required=False, choices=list(_GRANTS.items())
    )
    token_params = _lines_field(
        "Token parameters",
        "audience=https://api.example.com",
        "Optional. One name=value on each line.",
    )
    authorize_url = AddressField(
        label="Sign-in URL",
        required=False,
        help_text="The provider may call it the authorization URL.",
    )
    authorize_params = _lines_field(
        "Sign-in parameters", "access_type=offline", "Optional. One name=value on each line."
    )
    refresh_token = SecretField(
        help_text="Only if you have one already. Otherwise save, and then press Connect."
    )
    remove_client_secret = forms.BooleanField(label="Remove the client secret", required=False)
    remove_refresh_token = forms.BooleanField(label="Remove the refresh token", required=False)
    private_key = SecretField(
        label="Key file or private key",
        help_text="Paste all of Google's JSON key file to fill in the account and the token URL.",
    )
    issuer = forms.CharField(
        label="Service account", required=False, help_text="Its email address, or the issuer."
    )
    subject = forms.CharField(
        label="Act as", required=False, help_text="Optional. The user whose data it works on."
    )
    login_url = AddressField(label="Login URL", required=False)
    login_body = _lines_field(
        "What the login is sent",
        '{"username": "frontdesk", "password": "…"}',
        "JSON. A password in it is moved to Named secrets, and encrypted.",
        rows=4,
    )
    token_path = forms.CharField(
        label="Where the reply has the token", required=False, help_text="Such as data.token."
    )
    ttl_seconds = forms.CharField(
        label="Seconds that a token lasts", required=False, help_text="An hour, if left empty."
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
        super().__init__(
            data, initial={to_snake(k): _show(to_snake(k), v) for k, v in self.stored.items()}
        )
        self._shown_names = self.read_shown().get("secretNames")
        self.initial.setdefault("grant", "client_credentials")
        kind = self.stored.get("type", "")
        if kind == "basic" and "username" not in self.stored:
            # The API takes its key as the user name.
            self.fields["username"] = SecretField(label="User name")
        if data is None or data.get(self.add_prefix("type")) == kind:
            for name in fields_of(self.stored):
                if isinstance(field := self.fields[name], SecretField):
                    is_missing = to_camel(name) in self.stored.get("missingSecrets", ())
                    field.is_set = not is_missing and to_camel(name) not in self._empty_secrets

    @property
    def _empty_secrets(self) -> set[str]:
        if self.stored.get("grant") != "authorization_code":
            return set()
        return {*OPTIONAL_SECRETS} - {*self.stored.get("optionalSecrets", ())}

    def describe_stored(self) -> JsonObject:
        return {**super().describe_stored(), "secretNames": self.stored.get("secretNames", [])}

    def is_valid_with(self, form: EditForm, *destination: str) -> bool:
        """Both are valid, and no secret is saved for a destination that its page didn't show."""
        if not all([form.is_valid(), self.is_valid()]):
            return False
        is_entered = self.edited & {*_ENTERED} or any(self._named().values())
        if is_entered and (form.stale & {*destination} or self.stale & _DESTINATION):
            form.add_error(None, _MOVED)
        return not form.errors

    @property
    def secret_rows(self) -> list[tuple[str, bool]]:
        """Each named secret's name, and whether it is stored."""
        stored = self.stored.get("secretNames", [])
        missing = self.stored.get("missingSecrets", ())
        names = self._named() if self.is_bound else stored
        return [(name, name in stored and f"secrets.{name}" not in missing) for name in names]

    def to_auth(self) -> JsonObject:
        kind, stored = self.cleaned_data["type"], self.stored.get("secretNames", [])
        auth: JsonObject = {"type": kind}
        grant = self.cleaned_data["grant"] or self.initial["grant"]
        if kind == "oauth2" and (grant != "client_credentials" or "grant" in self.stored):
            auth["grant"] = grant
        for name in fields_of(auth):
            value = _read(name, self.cleaned_data[name])
            if value or not (isinstance(self.fields[name], SecretField) or name == "client_auth"):
                auth[to_camel(name)] = value
            elif grant == "authorization_code" and self.cleaned_data.get(f"remove_{name}"):
                auth[to_camel(name)] = ""
        named = self._named()
        removed = {name: None for name in stored if name not in named}
        entered = {name: value for name, value in named.items() if value or name not in stored}
        if isinstance(auth.get("loginBody"), dict):
            # Done here too, so that a draft never shows the password again.
            with suppress(ValueError):
                auth["loginBody"], typed = lift_secrets(auth["loginBody"])
                entered |= typed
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


def fields_of(auth: JsonObject) -> list[str]:
    """The form's fields for this type and grant."""
    kind = auth.get("type", "")
    method = auth.get("grant", "client_credentials") if kind == "oauth2" else kind
    return [
        to_snake(name) for name in AUTH_FIELDS.get(method, ()) if name not in ("grant", "signIn")
    ]


def _show(name: str, value: Json) -> Json:
    if name in _PARAMS and isinstance(value, dict):
        return "\n".join(f"{key}={text}" for key, text in value.items())
    if name == "login_body" and isinstance(value, dict):
        return json.dumps(value, indent=2, ensure_ascii=False) if value else ""
    return (value or "") if name == "ttl_seconds" else value


def _read(name: str, text: str) -> Json:
    """Text that can't be read stays as it is, for `Auth` to refuse."""
    if name in _PARAMS:
        pairs = [line.partition("=") for line in text.splitlines() if line.strip()]
        is_clear = all(equals for _, equals, _ in pairs)
        return {key.strip(): value.strip() for key, _, value in pairs} if is_clear else text
    with suppress(ValueError):
        if name == "ttl_seconds":
            return int(text or 0)
        if name == "login_body":
            return parse_login_body(text)
    return text
