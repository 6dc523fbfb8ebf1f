"""Asks the installation's OpenID Connect provider who has signed in."""

import time

from django.conf import settings
from pydantic import BaseModel, ValidationError

from oktivo.connections.token_requests import TokenFailure, request_tokens
from oktivo.core.auth import Auth
from oktivo.core.bodies import JSON_TYPE
from oktivo.core.content import read_content
from oktivo.core.errors import Invalid, Unavailable
from oktivo.core.http import PreparedRequest
from oktivo.core.id_tokens import read_id_token, verified_email
from oktivo.core.jsonvalue import JsonObject
from oktivo.outbound.sender import Sender, SendError
from oktivo.signin.identities import Identity

_FETCH_SECONDS = 10


class IdentityProvider(BaseModel):
    """Its discovery document."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str = ""
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


async def discover(sender: Sender) -> IdentityProvider:
    issuer = settings.OIDC_ISSUER.rstrip("/")
    document = await _get(sender, f"{issuer}/.well-known/openid-configuration")
    try:
        provider = IdentityProvider.model_validate(document)
    except ValidationError:
        raise Unavailable("OKTIVO_OIDC_ISSUER isn't an OpenID Connect provider") from None
    if provider.issuer.rstrip("/") != issuer:
        raise Unavailable(f"OKTIVO_OIDC_ISSUER doesn't match the provider's own, {provider.issuer}")
    return provider


async def fetch_identity(
    sender: Sender, provider: IdentityProvider, exchange: dict[str, str], nonce: str
) -> Identity:
    """Trades a callback's code for who the person is."""
    takes_basic = "client_secret_basic" in provider.token_endpoint_auth_methods_supported
    client = Auth.parse(
        {
            "type": "oauth2",
            "grant": "authorization_code",
            "tokenUrl": provider.token_endpoint,
            "clientId": settings.OIDC_CLIENT_ID,
            "clientSecret": settings.OIDC_CLIENT_SECRET,
            "clientAuth": "basic" if takes_basic else "body",
        }
    )
    try:
        tokens, answer = await request_tokens(sender, client, exchange)
    except TokenFailure as failure:
        raise Invalid(failure.detail) from None
    claims = read_id_token(
        str(answer.get("id_token")),
        await _get(sender, provider.jwks_uri),
        issuer=provider.issuer,
        client_id=client.client_id,
        nonce=nonce,
    )
    # The standard lets a provider leave the address out of the ID token.
    if provider.userinfo_endpoint and not {"email", "email_verified"} <= claims.keys():
        bearer = ("Authorization", f"Bearer {tokens.access_token}")
        profile = await _get(sender, provider.userinfo_endpoint, bearer)
        if profile.get("sub") != claims["sub"]:
            raise Invalid("The provider's answers are about two different people")
        claims = profile
    # A provider may give each app its own subjects.
    return Identity(f"{provider.issuer} {client.client_id}", claims["sub"], verified_email(claims))


async def _get(sender: Sender, url: str, *headers: tuple[str, str]) -> JsonObject:
    request = PreparedRequest("GET", url, (("Accept", JSON_TYPE), *headers), None)
    limit = time.monotonic() + _FETCH_SECONDS
    try:
        reply = await sender.send(request, send_by=limit, answer_by=limit, resendable=True)
    except SendError as error:
        raise Unavailable(f"The provider can't be reached: {error.detail}") from None
    document = read_content(reply).value
    if reply.status != 200 or not isinstance(document, dict):
        raise Unavailable(f"The provider gave no usable answer at {url} (HTTP {reply.status})")
    return document
