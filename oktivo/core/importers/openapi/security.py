"""A document's security schemes: the connection to propose, and what a model must never fill."""

import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urljoin

from oktivo.core.credential_detection import may_name_a_credential
from oktivo.core.importers.openapi.document import (
    Unimportable,
    list_of,
    object_of,
    resolve,
    text_of,
)
from oktivo.core.jsonvalue import JsonObject

# Names that are always credentials. `password` and `token` are often the caller's own data.
_ALWAYS_A_CREDENTIAL = (
    "apikey",
    "hapikey",
    "accesstoken",
    "authtoken",
    "apitoken",
    "apisecret",
    "clientsecret",
    "consumerkey",
    "consumersecret",
    "applicationkey",
)
_SAYS_AUTH = re.compile(
    r"(?i)\b(auth(entication|orization)?|access|api|bearer) token|\byour (\w+ )?api key"
)


@dataclass(frozen=True, slots=True)
class Security:
    # Without secret values. None when no scheme can be used.
    auth: JsonObject | None
    # Where and under what name each API key scheme is sent.
    keys: dict[str, tuple[str, str]]
    chosen: str

    def is_credential(self, location: str, name: str, description: str) -> bool:
        if self._is_key(location, name, *self.keys) or location == "cookie":
            return True
        if location == "header":
            return may_name_a_credential(name)
        word = re.sub(r"[^a-z]", "", name.lower())
        return word in _ALWAYS_A_CREDENTIAL or (
            word in ("token", "key", "appid") and bool(_SAYS_AUTH.search(description))
        )

    def supplies(self, location: str, name: str) -> bool:
        """Whether the proposed connection already sends this credential."""
        if self.chosen in self.keys:
            return self._is_key(location, name, self.chosen) or name.lower() == "authorization"
        # In a body, an access token is what the operation is about, as when revoking one.
        is_token = name.lower() == "token" or (name == "access_token" and location != "field")
        return name.lower() == "authorization" or (self.auth is not None and is_token)

    def list_extra_keys(self, requirements: list[JsonObject]) -> list[tuple[str, str]]:
        """The keys that an operation needs together with the connection's credential."""
        together = min((r for r in requirements if self.chosen in r), key=len, default={})
        return [self.keys[name] for name in together if name != self.chosen and name in self.keys]

    def list_warnings(self, requirements: list[JsonObject]) -> list[str]:
        """Warns if the proposed connection isn't enough for an operation."""
        if requirements and all(each and self.chosen not in each for each in requirements):
            scheme = next(iter(requirements[0]))[:100]
            return [f"It needs the security scheme {scheme}, which the proposed connection isn't"]
        location, name = self.keys.get(self.chosen, ("", ""))
        if location == "cookie":
            return [f"Its key is a cookie: enter the connection's secret as {name[:100]}=value"]
        return []

    def _is_key(self, location: str, name: str, *schemes: str) -> bool:
        keys = (self.keys[scheme] for scheme in schemes)
        return any(location == where and name.lower() == key.lower() for where, key in keys)


def list_requirements(document: JsonObject, operation: JsonObject) -> list[JsonObject]:
    written = list_of(operation.get("security", document.get("security")))
    return [object_of(requirement) for requirement in written[:20]]


def read_security(document: JsonObject, operations: list[JsonObject], base_url: str) -> Security:
    """Chooses the usable scheme that most operations accept."""
    written = object_of(document.get("components")).get("securitySchemes")
    declared, schemes = object_of(written or document.get("securityDefinitions")), {}
    for name, scheme in list(declared.items())[:50]:
        try:
            schemes[name] = resolve(document, scheme)
        except Unimportable:
            continue
    required = [each for op in operations for each in list_requirements(document, op)]
    uses = Counter(name for requirement in required for name in requirement)
    scopes: dict[str, dict[str, None]] = {name: {} for name in schemes}
    for requirement in required:
        for name in requirement.keys() & scopes.keys():
            scopes[name] |= dict.fromkeys(map(text_of, list_of(requirement[name])))
    usable = {
        name: auth
        for name, scheme in schemes.items()
        if (auth := _propose_auth(scheme, " ".join(scopes[name]), base_url))
    }
    chosen = max(usable, key=lambda name: uses[name], default="")
    keys = {
        name: (text_of(scheme.get("in")), text_of(scheme.get("name")))
        for name, scheme in schemes.items()
        if text_of(scheme.get("type")).lower() == "apikey"
    }
    return Security(usable.get(chosen), keys, chosen)


def _propose_auth(scheme: JsonObject, scope: str, base_url: str) -> JsonObject | None:
    kind, name = text_of(scheme.get("type")).lower(), text_of(scheme.get("name"))
    if kind == "http":
        kind = text_of(scheme.get("scheme")).lower()
    if kind in ("basic", "bearer"):
        return {"type": kind}
    if kind == "apikey" and name:
        if scheme.get("in") == "query":
            return {"type": "api_key", "queryName": name}
        return {"type": "api_key", "headerName": "Cookie" if scheme.get("in") == "cookie" else name}
    if kind not in ("oauth2", "openidconnect"):
        return None
    flow = object_of(object_of(scheme.get("flows")).get("clientCredentials"))
    token_url = text_of((scheme if scheme.get("flow") == "application" else flow).get("tokenUrl"))
    # The other flows need a person at a browser, and end in a bearer token.
    if not token_url or "[" in token_url:
        return {"type": "bearer"}
    auth = {"type": "oauth2", "tokenUrl": urljoin(f"{base_url}/", token_url)}
    return {**auth, "scope": scope} if scope else auth
