"""A credential: how it is entered, what may be shown of it, and how it joins a request."""

import base64
import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints

from oktivo.core.api_model import NUMBERS_AS_TEXT, ApiModel, Line, Paragraph, Url
from oktivo.core.credential_detection import looks_like_a_key
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.http import HEADER_NAME, NOT_IN_HEADERS, PreparedRequest
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.origins import origin_of
from oktivo.core.pairs import escape
from oktivo.core.redaction import MASK
from oktivo.core.request import CONNECTION_HEADERS, with_headers

AuthType = Literal["none", "bearer", "api_key", "basic", "oauth2"]
# Pasted keys often bring a space or a line end with them.
Secret = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=20_000), NUMBERS_AS_TEXT
]
SecretName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]

_FIELDS: dict[str, tuple[str, ...]] = {
    "none": (),
    "bearer": ("token",),
    "api_key": ("token", "headerName", "queryName"),
    "basic": ("username", "password"),
    "oauth2": ("tokenUrl", "clientId", "clientSecret", "scope", "clientAuth"),
}
_REQUIRED = ("token", "tokenUrl", "clientId", "clientSecret")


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
    secrets: dict[SecretName, Secret] = Field(default={}, repr=False, max_length=500)

    @property
    def is_empty(self) -> bool:
        return self.type == "none" and not self.secrets

    @property
    def secret_fields(self) -> tuple[str, ...]:
        if self.type == "basic":
            # Many APIs take the key as the user name, with no password or a dummy one.
            is_key = len(self.password) <= 1 and (len(self.username) >= 8 or not self.password)
            return ("username", "password") if is_key else ("password",)
        return tuple(name for name in _FIELDS[self.type] if name in ("token", "clientSecret"))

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
        if self.type == "basic":
            values.append(basic_credentials(self.username, self.password))
        return values

    def whole(self) -> JsonObject:
        """The fields with their secrets, for encrypting and for the internal tools route."""
        fields = self.to_json()
        used = {name: fields[name] for name in _FIELDS[self.type] if fields[name]}
        if self.type == "basic":
            used = {"username": self.username, "password": self.password}
        return {"type": self.type, **used, **({"secrets": self.secrets} if self.secrets else {})}

    def public(self) -> JsonObject:
        """The fields without their secrets. Sending them back unchanged keeps every secret."""
        hidden = (*self.secret_fields, "secrets")
        shown = {name: value for name, value in self.whole().items() if name not in hidden}
        return {**shown, "secretNames": list(self.secrets)} if self.secrets else shown

    def updated(self, sent: Json, *, new_origin: bool = False) -> Self:
        """This credential with an update over it. Raises `Invalid`, naming the field.

        A secret that is left out is kept, unless it would reach an origin that is new to it.
        A named secret is removed by sending null for it.
        """
        if not isinstance(sent, dict):
            raise Invalid.about("auth", 'Send an object, such as {"type": "none"}')
        named = sent.get("secrets") or {}
        if not isinstance(named, dict):
            raise Invalid.about("auth.secrets", "Send an object of names and values")
        sent = {k: v for k, v in sent.items() if v is not None and k != "secretNames"}
        kept = self.whole() if sent.get("type", self.type) == self.type else {}
        if sent.get("headerName") or sent.get("queryName"):
            kept = {k: v for k, v in kept.items() if k not in ("headerName", "queryName")}
        secrets = {k: v for k, v in {**self.secrets, **named}.items() if v is not None}
        auth = self.parse({**kept, **sent, "secrets": secrets}, within="auth")._checked()

        stale = [name for name in self.secret_fields if kept.get(name) and name not in sent]
        if stale and auth.type == "oauth2":
            moved = origin_of(auth.token_url) != origin_of(self.token_url)
            stale = stale if moved or new_origin else []
        elif not new_origin:
            stale = []
        if new_origin:
            stale += [f"secrets.{name}" for name in self.secrets if name not in named]
        if "username" in {*self.secret_fields} - {*auth.secret_fields, *sent} and auth.username:
            raise Invalid.about("auth.username", "Enter it again: until now it was the secret")
        if stale:
            problem = "Enter this secret again: it goes only to the origins that it was saved for"
            raise Invalid.about(f"auth.{stale[0]}", problem)
        return auth

    def _checked(self) -> Self:
        fields, allowed = self.to_json(), _FIELDS[self.type]
        for name, value in fields.items():
            if value and name not in (*allowed, "type", "secrets", "clientAuth"):
                raise Invalid.about(f"auth.{name}", f"Auth of type {self.type} has no such field")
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
        if self.type == "oauth2":
            with as_field_error("auth.tokenUrl"):
                origin_of(self.token_url)
        if self.type == "bearer":
            return self.model_copy(update={"token": re.sub(r"(?i)^bearer\s+", "", self.token)})
        return self._with_key_placed() if self.type == "api_key" else self

    def _with_key_placed(self) -> Self:
        if self.header_name and self.query_name:
            raise Invalid.about("auth.queryName", "Send the key in a header or the query, not both")
        name = self.header_name or "X-API-Key"
        if not HEADER_NAME.fullmatch(name) or name.lower() in CONNECTION_HEADERS:
            raise Invalid.about("auth.headerName", f'"{name}" can\'t be used as a header name')
        return self if self.query_name else self.model_copy(update={"header_name": name})


NO_AUTH = Auth()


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
        return replace(request, url=f"{url}?{'&'.join([*kept, f'{key}={escape(secret)}'])}")
    if auth.header_name:
        return with_headers(request, (auth.header_name, secret))
    return with_headers(request, ("Authorization", f"Bearer {secret}"))
