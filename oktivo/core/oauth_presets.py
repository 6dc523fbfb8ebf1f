"""Well-known OAuth providers: their URLs, and what each needs before it gives a refresh token."""

import re
from dataclasses import dataclass, field
from typing import Literal

from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.origins import origin_of

_SALESFORCE = re.compile(r"https://([a-z0-9-]+\.)+salesforce\.com")


@dataclass(frozen=True, slots=True)
class Preset:
    name: str
    authorize_url: str
    token_url: str
    origins: tuple[str, ...]
    # Where an app is registered.
    console: str
    # A starting point for the form.
    scope: str = ""
    required_scopes: tuple[str, ...] = ()
    scope_separator: str = " "
    authorize_params: dict[str, str] = field(default_factory=dict)
    client_auth: Literal["basic", "body"] = "body"

    def to_auth(self, client_id: str, client_secret: str, scope: str) -> JsonObject:
        scopes = dict.fromkeys([*scope.replace(",", " ").split(), *self.required_scopes])
        return {
            "type": "oauth2",
            "grant": "authorization_code",
            "authorizeUrl": self.authorize_url,
            "authorizeParams": self.authorize_params,
            "tokenUrl": self.token_url,
            "clientId": client_id,
            "clientSecret": client_secret,
            "clientAuth": self.client_auth,
            "scope": self.scope_separator.join(scopes),
        }


PRESETS = {
    "google": Preset(
        "Google",
        "https://accounts.google.com/o/oauth2/v2/auth",
        "https://oauth2.googleapis.com/token",
        ("https://www.googleapis.com", "https://sheets.googleapis.com"),
        "the Google Cloud console",
        scope="https://www.googleapis.com/auth/calendar",
        authorize_params={"access_type": "offline", "prompt": "consent"},
    ),
    "microsoft": Preset(
        "Microsoft",
        "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
        "https://login.microsoftonline.com/common/oauth2/v2.0/token",
        ("https://graph.microsoft.com",),
        "the Microsoft Entra admin center, as a multitenant web app",
        scope="Calendars.ReadWrite",
        required_scopes=("offline_access",),
        # Otherwise it takes whichever account the browser is signed in to.
        authorize_params={"prompt": "select_account"},
    ),
    "hubspot": Preset(
        "HubSpot",
        "https://app.hubspot.com/oauth/authorize",
        "https://api.hubapi.com/oauth/2026-09/token",
        ("https://api.hubapi.com",),
        "a HubSpot developer account",
        scope="crm.objects.contacts.read crm.objects.contacts.write",
        required_scopes=("oauth",),
    ),
    "calendly": Preset(
        "Calendly",
        "https://auth.calendly.com/oauth/authorize",
        "https://auth.calendly.com/oauth/token",
        ("https://api.calendly.com",),
        "a Calendly developer account",
        client_auth="basic",
    ),
    "salesforce": Preset(
        "Salesforce",
        "https://login.salesforce.com/services/oauth2/authorize",
        "https://login.salesforce.com/services/oauth2/token",
        # The account's own origin is added at sign-in.
        ("https://login.salesforce.com",),
        "Salesforce's Setup, as an external client app",
        scope="api",
        required_scopes=("refresh_token",),
    ),
    "slack": Preset(
        "Slack",
        "https://slack.com/oauth/v2/authorize",
        "https://slack.com/api/oauth.v2.access",
        ("https://slack.com",),
        "Slack's app settings",
        scope="chat:write",
        scope_separator=",",
    ),
}


def service_name(authorize_url: str) -> str:
    """Judged by where the person is sent, so that no one can borrow a provider's name."""
    origin = origin_of(authorize_url)
    names = (each.name for each in PRESETS.values() if origin_of(each.authorize_url) == origin)
    return next(names, origin.partition("://")[2])


def instance_origin(token_url: str, instance_url: Json) -> str:
    """The API's origin as Salesforce names it in a token reply, or "". No one else is believed."""
    origin = instance_url.lower().removesuffix("/") if isinstance(instance_url, str) else ""
    is_salesforce = _SALESFORCE.fullmatch(origin_of(token_url)) and _SALESFORCE.fullmatch(origin)
    return origin if is_salesforce else ""
