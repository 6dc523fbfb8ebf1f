"""A credential: how it is entered, what may be shown of it, and how it joins a request."""

import base64
import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from oktivo.core.api_model import NUMBERS_AS_TEXT, ApiModel, Line, Name, Paragraph, Url, without
from oktivo.core.credential_detection import looks_like_a_key
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.expressions import Picker
from oktivo.core.http import HEADER_NAME, NOT_IN_HEADERS, PreparedRequest
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.login_body import fill_login_body, lift_secrets, parse_login_body
from oktivo.core.origins import split_url
from oktivo.core.pairs import escape
from oktivo.core.redaction import MASK
from oktivo.core.request import CONNECTION_HEADERS, with_headers
from oktivo.core.service_accounts import load_key, read_key_file

AuthType = Literal["none", "bearer", "api_key", "basic", "oauth2", "login"]
Grant = Literal["client_credentials", "authorization_code", "jwt_bearer"]
# Pasted keys often bring a space or a line end with them.
Secret = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=20_000), NUMBERS_AS_TEXT
]
SecretName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def _refuse_text(params: object) -> object:
    if isinstance(params, str):
        raise ValueError("Give each parameter a name and a value")
    return params


Params = Annotated[
    dict[Name, Annotated[Paragraph, NUMBERS_AS_TEXT]],
    Field(max_length=50),
    BeforeValidator(_refuse_text),
]

_CLIENT = ("tokenUrl", "clientId", "clientSecret", "scope", "clientAuth", "tokenParams")
# By type or, for OAuth, by grant.
AUTH_FIELDS: dict[str, tuple[str, ...]] = {
    "none": (),
    "bearer": ("token",),
    "api_key": ("token", "headerName", "queryName"),
    "basic": ("username", "password"),
    "client_credentials": _CLIENT,
    "authorization_code": (
        "grant",
        "authorizeUrl",
        "authorizeParams",
        *_CLIENT,
        "refreshToken",
        "signIn",
    ),
    "jwt_bearer": ("grant", "tokenUrl", "issuer", "subject", "scope", "privateKey", "tokenParams"),
    "login": ("loginUrl", "loginBody", "tokenPath", "ttlSeconds", "headerName"),
}
_REQUIRED = (
    "token",
    "tokenUrl",
    "clientId",
    "authorizeUrl",
    "issuer",
    "privateKey",
    "loginUrl",
    "tokenPath",
)
SECRET_FIELDS = ("token", "clientSecret", "refreshToken", "privateKey")
# Parameters are shown to readers, so these have no place among them.
_SECRET_PARAMS = ("client_secret", "refresh_token", "assertion", "client_assertion", "password")
_LONGEST_LOGIN_BODY = 20_000
# A sign-in can do without these, so `optionalSecrets` names those that it has.
OPTIONAL_SECRETS = ("clientSecret", "refreshToken")
_ONLY_SHOWN = ("secretNames", "missingSecrets", "optionalSecrets")
# Holds the place of a secret that a configuration file left out. No request is sent with it.
NOT_ENTERED = "[not entered yet]"
SECRET_NEEDED = "The credential's secret hasn't been entered yet"


class _OwnSignIn(str):
    """A sign-in's id that comes from a stored credential. No request's JSON can hold one."""

    __slots__ = ()


class Auth(ApiModel):
    type: AuthType = "none"
    token: Secret = Field(default="", repr=False)
    header_name: Line = ""
    query_name: Line = ""
    username: Secret = Field(default="", repr=False)
    password: Annotated[str, NUMBERS_AS_TEXT] = Field(default="", repr=False, max_length=20_000)
    token_url: Url = ""
    client_id: Line = ""
    client_secret: Secret = Field(default="", repr=False)
    scope: Paragraph = ""
    client_auth: Literal["basic", "body"] = "basic"
    grant: Grant = "client_credentials"
    token_params: Params = {}
    authorize_url: Url = ""
    authorize_params: Params = {}
    refresh_token: Secret = Field(default="", repr=False)
    # The id of the tokens that a person's sign-in gave. Only Oktivo sets it.
    sign_in: SkipJsonSchema[str] = Field(default="", repr=False)
    issuer: Line = ""
    subject: Line = ""
    private_key: Secret = Field(default="", repr=False)
    login_url: Url = ""
    login_body: Annotated[JsonObject, BeforeValidator(parse_login_body)] = {}
    token_path: Line = ""
    # Zero if it isn't known.
    ttl_seconds: int = Field(default=0, ge=0, le=365 * 86_400)
    secrets: dict[SecretName, Secret] = Field(default={}, repr=False, max_length=500)

    @property
    def is_empty(self) -> bool:
        return self.type == "none" and not self.secrets

    @property
    def method(self) -> str:
        """The type or, for OAuth, the grant."""
        return self.grant if self.type == "oauth2" else self.type

    @property
    def uses_tokens(self) -> bool:
        return self.type in ("oauth2", "login")

    @property
    def needs_person(self) -> bool:
        """Whether its tokens come from someone's sign-in."""
        return self.method == "authorization_code"

    @property
    def lacks_secret(self) -> bool:
        own = (self.token, self.username, self.password, self.client_secret, self.private_key)
        return NOT_ENTERED in (*own, *self.secrets.values())

    @property
    def is_complete(self) -> bool:
        """Whether it has its secrets and, if it needs one, a sign-in, which may have lapsed."""
        is_signed_in = bool(self.sign_in or self.refresh_token) or not self.needs_person
        return is_signed_in and not self.lacks_secret

    @property
    def urls(self) -> dict[str, str]:
        urls = {
            "tokenUrl": self.token_url,
            "authorizeUrl": self.authorize_url,
            "loginUrl": self.login_url,
        }
        return {name: url for name, url in urls.items() if url}

    @property
    def secret_fields(self) -> tuple[str, ...]:
        if self.type == "basic":
            # Many APIs take the key as the user name, with no password or a dummy one.
            is_key = len(self.password) <= 1 and (len(self.username) >= 8 or not self.password)
            return ("username", "password") if is_key else ("password",)
        return tuple(name for name in AUTH_FIELDS[self.method] if name in SECRET_FIELDS)

    @property
    def warnings(self) -> list[str]:
        # A credential that was read back has no password, so a copy has only the user name.
        is_email = "@" in self.username
        is_key = looks_like_a_key(self.username) and not is_email
        if self.type != "basic" or self.password or is_key:
            return []
        return [
            "Its basic auth has no password, so an empty one is sent: enter it, if there is one"
        ]

    def secret_values(self) -> list[str]:
        fields = self.to_json()
        values = [fields[name] for name in self.secret_fields] + list(self.secrets.values())
        values = [value for value in values if value]
        if self.type == "basic":
            values.append(basic_credentials(self.username, self.password))
        return values

    def whole(self) -> JsonObject:
        """The fields with their secrets, for encrypting and for the internal tools route."""
        fields = self.to_json()
        used = {name: fields[name] for name in AUTH_FIELDS[self.method] if fields[name]}
        if self.type == "basic":
            used = {"username": self.username, "password": self.password}
        return {"type": self.type, **used, **({"secrets": self.secrets} if self.secrets else {})}

    def oauth_app(self) -> JsonObject:
        """What lets a person sign in, without any one person's sign-in. Empty for other grants."""
        personal = frozenset({"refreshToken", "signIn", "secrets"})
        return without(self.whole(), personal) if self.needs_person else {}

    def public(self) -> JsonObject:
        """The fields without their secrets. Sending them back unchanged keeps every secret."""
        hidden = (*self.secret_fields, "secrets", "signIn")
        shown = {name: value for name, value in self.whole().items() if name not in hidden}
        if self.needs_person and (had := [n for n in OPTIONAL_SECRETS if n in self.whole()]):
            shown["optionalSecrets"] = had
        if self.lacks_secret:
            held = {**self.whole(), **{f"secrets.{k}": v for k, v in self.secrets.items()}}
            shown["missingSecrets"] = [name for name, value in held.items() if value == NOT_ENTERED]
        return {**shown, "secretNames": list(self.secrets)} if self.secrets else shown

    def as_update(self) -> JsonObject:
        """What `updated` takes to copy or restore this credential, with its sign-in."""
        return {**self.to_json(), "signIn": _OwnSignIn(self.sign_in)}

    def updated(self, sent: Json, *, new_origin: bool = False) -> Self:
        """This credential with an update over it. Raises `Invalid`, naming the field.

        A secret that is left out is kept, unless it would reach an origin, token URL or login URL
        that is new to it, or serve another grant. A sign-in ends in those cases, and when the
        client changes.
        A named secret is removed by sending null for it.
        """
        if not isinstance(sent, dict):
            raise Invalid.about("auth", 'Send an object, such as {"type": "none"}')
        named = sent.get("secrets") or {}
        if not isinstance(named, dict):
            raise Invalid.about("auth.secrets", "Send an object of names and values")
        sent = {k: v for k, v in sent.items() if v is not None and k not in _ONLY_SHOWN}
        is_copy = isinstance(sent.get("signIn"), _OwnSignIn)
        if "signIn" in sent and not is_copy:
            raise Invalid.about("auth.signIn", "There is no such field")
        if isinstance(pasted := sent.get("privateKey"), str) and pasted != NOT_ENTERED:
            with as_field_error("auth.privateKey"):
                sent |= {
                    k: v
                    for k, v in read_key_file(pasted).items()
                    if k == "privateKey" or not sent.get(k)
                }
        kept = self.whole() if sent.get("type", self.type) == self.type else {}
        if kept and self.type == "oauth2":
            shared = AUTH_FIELDS.get(str(sent.get("grant", self.grant)), ())
            kept = {k: v for k, v in kept.items() if k in ("type", *shared)}
        if sent.get("headerName") or sent.get("queryName"):
            kept = {k: v for k, v in kept.items() if k not in ("headerName", "queryName")}
        secrets = {k: v for k, v in {**self.secrets, **named}.items() if v is not None}
        auth = self.parse({**kept, **sent, "secrets": secrets}, within="auth")._checked()

        stale = [name for name in self.secret_fields if kept.get(name) and name not in sent]
        is_moved = new_origin or _is_new_url(auth.token_url, self.token_url)
        # With another grant, an app's secret would get tokens that nobody has consented to.
        if not is_moved and auth.grant == self.grant:
            stale = []
        if new_origin or _is_new_url(auth.login_url, self.login_url):
            entered = {*named, *auth._typed_secrets()}
            stale += [f"secrets.{name}" for name in self.secrets if name not in entered]
        if "username" in {*self.secret_fields} - {*auth.secret_fields, *sent} and auth.username:
            raise Invalid.about("auth.username", "Enter it again: until now it was the secret")
        if stale:
            problem = "Enter this secret again: it goes only to the origins that it was saved for"
            if not is_moved and auth.grant != self.grant:
                problem = "Enter this secret again: it was saved for another way of getting access"
            raise Invalid.about(f"auth.{stale[0]}", problem)
        if not is_copy and (is_moved or auth.refresh_token or auth.client_id != self.client_id):
            auth = auth.model_copy(update={"sign_in": ""})
        return auth._with_login_checked() if auth.type == "login" else auth

    def _checked(self) -> Self:
        fields, allowed = self.to_json(), AUTH_FIELDS[self.method]
        for name, value in fields.items():
            is_set = value and (name, value) != ("grant", "client_credentials")
            if is_set and name not in (*allowed, "type", "secrets", "clientAuth"):
                kind = f"the grant {self.grant}" if self.type == "oauth2" else f"type {self.type}"
                raise Invalid.about(f"auth.{name}", f"Auth of {kind} has no such field")
            if name in allowed and name in _REQUIRED and not value:
                raise Invalid.missing(f"auth.{name}")
        for name, value in self.secrets.items():
            if not value:
                raise Invalid.missing(f"auth.secrets.{name}")
        if NOT_IN_HEADERS.search(self.token):
            raise Invalid.about("auth.token", "Remove the line break or control character")
        if self.type == "basic" and not (self.username or self.password):
            raise Invalid.missing("auth.username")
        if ":" in self.username:
            raise Invalid.about("auth.username", "A user name can't hold a colon")
        for name, url in self.urls.items():
            with as_field_error(f"auth.{name}"):
                split_url(url)
        if self.type == "oauth2":
            self._check_grant()
        if self.type == "bearer":
            return self.model_copy(update={"token": re.sub(r"(?i)^bearer\s+", "", self.token)})
        return self._with_key_placed() if self.type == "api_key" else self

    def _check_grant(self) -> None:
        if self.grant == "client_credentials" and not self.client_secret:
            raise Invalid.missing("auth.clientSecret")
        if self.grant == "jwt_bearer" and self.private_key != NOT_ENTERED:
            with as_field_error("auth.privateKey"):
                load_key(self.private_key)
        for field, params in (
            ("tokenParams", self.token_params),
            ("authorizeParams", self.authorize_params),
        ):
            if name := next((name for name in params if name.lower() in _SECRET_PARAMS), None):
                raise Invalid.about(
                    f"auth.{field}", f"Remove {name}: parameters aren't kept secret"
                )

    def _typed_secrets(self) -> dict[str, str]:
        with as_field_error("auth.loginBody"):
            return lift_secrets(self.login_body)[1]

    def _with_login_checked(self) -> Self:
        if self.header_name:
            _check_header_name(self.header_name)
        with as_field_error("auth.tokenPath"):
            Picker(self.token_path)
        with as_field_error("auth.loginBody"):
            if len(json_text(self.login_body)) > _LONGEST_LOGIN_BODY:
                raise ValueError(f"Keep it within {_LONGEST_LOGIN_BODY:,} characters")
            body, typed = lift_secrets(self.login_body)
            secrets = {**self.secrets, **typed}
            fill_login_body(body, secrets)
        return self.parse({**self.whole(), "loginBody": body, "secrets": secrets}, within="auth")

    def _with_key_placed(self) -> Self:
        if self.header_name and self.query_name:
            raise Invalid.about("auth.queryName", "Send the key in a header or the query, not both")
        name = self.header_name or "X-API-Key"
        _check_header_name(name)
        return self if self.query_name else self.model_copy(update={"header_name": name})


NO_AUTH = Auth()


def _check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name) or name.lower() in CONNECTION_HEADERS:
        raise Invalid.about("auth.headerName", f'"{name}" can\'t be used as a header name')


def _is_new_url(url: str, before: str) -> bool:
    """The path counts too, since one host may serve many tenants."""
    return bool(url) and (not before or split_url(url) != split_url(before))


@dataclass(frozen=True, slots=True)
class Credential:
    """Secrets, and the only origins that they may be sent to."""

    auth: Auth
    origins: frozenset[str]


def basic_credentials(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def authorize(
    request: PreparedRequest, auth: Auth, *, access_token: str = "", masked: bool = False
) -> PreparedRequest:
    """Adds the credential to the request or, for display, a mask in its place."""
    if auth.type == "none":
        return request
    if auth.type == "basic":
        secret = MASK if masked else basic_credentials(auth.username, auth.password)
        return with_headers(request, ("Authorization", f"Basic {secret}"))
    secret = MASK if masked else access_token or auth.token
    if auth.query_name:
        url, _, query = request.url.partition("?")
        key = escape(auth.query_name)
        kept = [pair for pair in query.split("&") if pair and pair.partition("=")[0] != key]
        return request._replace(url=f"{url}?{'&'.join([*kept, f'{key}={escape(secret)}'])}")
    if auth.header_name:
        return with_headers(request, (auth.header_name, secret))
    return with_headers(request, ("Authorization", f"Bearer {secret}"))
