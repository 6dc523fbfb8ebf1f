"""Finds where an MCP server has people sign in, and gets Oktivo a client ID there.

The SDK's steps send through the guard. They are imported on first use, since that takes a second.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import httpx2

from oktivo.connections.targets import check_target
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.outbound.transport import GuardedTransport
from tools_app.runtime import Runtime, run_sync

if TYPE_CHECKING:
    from mcp.client.oauth import Discovery, StepContext

T = TypeVar("T")

_SECONDS_ALLOWED = 20
_SECRET_PLACES = {"client_secret_basic": "basic", "client_secret_post": "body"}


@dataclass(frozen=True, slots=True)
class SignInOffer:
    server_url: str
    discovery: "Discovery"
    scopes: list[str]

    @property
    def auth(self) -> JsonObject:
        """A connection's `auth`, all but its client."""
        server, resource = self.discovery.authorization_server, self.discovery.resource
        methods = server.token_endpoint_auth_methods_supported
        # OpenID providers ignore `offline_access` unless they ask for consent.
        prompt = {"prompt": "consent"} if "offline_access" in self.scopes else {}
        return {
            "type": "oauth2",
            "grant": "authorization_code",
            "authorizeUrl": server.authorization_endpoint,
            "authorizeParams": {"resource": resource, **prompt},
            "tokenUrl": server.token_endpoint,
            "tokenParams": {"resource": resource},
            "scope": " ".join(self.scopes),
            "clientAuth": "body" if methods and "client_secret_basic" not in methods else "basic",
        }

    def takes_document(self, document_url: str) -> bool:
        """Whether a Client ID Metadata Document will do. The provider fetches it, over HTTPS."""
        server = self.discovery.authorization_server
        methods = server.token_endpoint_auth_methods_supported or ("none",)
        is_supported = server.client_id_metadata_document_supported and "none" in methods
        return is_supported and urlsplit(document_url).scheme == "https"

    def needs_own_client(self, document_url: str) -> bool:
        can_register = self.discovery.authorization_server.registration_endpoint
        return not (can_register or self.takes_document(document_url))


def find_sign_in(server_url: str) -> SignInOffer | None:
    """None if the server publishes nothing about OAuth. Raises `Invalid` if that can't be used."""
    from mcp.client.oauth import OAuthError, OAuthSteps

    async def discover(context: "StepContext") -> SignInOffer | None:
        try:
            found = await OAuthSteps().discover(context)
        except OAuthError as error:
            if error.reason in ("metadata_not_found", "insecure_server_url"):
                return None
            raise
        return SignInOffer(server_url, found, await OAuthSteps().select_scopes(context, found))

    offer = _run_step(discover, server_url)
    # With no metadata the SDK guesses the endpoints. Real metadata has more fields than it reads.
    if offer is None or not (server := offer.discovery.authorization_server).model_extra:
        return None
    if not server.authorization_endpoint or "S256" not in server.code_challenge_methods_supported:
        raise Invalid.about("url", "Its sign-in can't be used, since it doesn't offer PKCE")
    for url in (server.authorization_endpoint, server.token_endpoint):
        check_target(url, "url")
    return offer


def get_client(offer: SignInOffer, redirect_url: str, document_url: str) -> JsonObject:
    """The client's fields of `auth`: our metadata document, or else a new registration."""
    from mcp.client.oauth import OAuthSteps

    if offer.takes_document(document_url):
        return {"clientId": document_url}
    client = _run_step(
        lambda context: OAuthSteps().get_client(context, offer.discovery, offer.scopes),
        offer.server_url,
        redirect_url,
    )
    method = client.token_endpoint_auth_method or "client_secret_basic"
    if not client.client_secret or method not in _SECRET_PLACES:
        return {"clientId": client.client_id}
    secret = {"clientSecret": client.client_secret, "clientAuth": _SECRET_PLACES[method]}
    return {"clientId": client.client_id, **secret}


def _run_step(
    step: Callable[["StepContext"], Awaitable[T]], server_url: str, redirect_url: str | None = None
) -> T:
    from mcp.client.oauth import OAuthError, ServerSettings, StepContext

    async def run(runtime: Runtime) -> T:
        transport = GuardedTransport(runtime.sender, allowed_origins=None, timeout=_SECONDS_ALLOWED)
        context = StepContext(
            server_url=server_url,
            # Each provider has a redirect URL of its own already.
            settings=ServerSettings(redirect_uri=redirect_url, allow_fixed_redirect_uri=True),
            client_name="Oktivo",
            http_client_factory=lambda: httpx2.AsyncClient(transport=transport, trust_env=False),
        )
        async with asyncio.timeout(_SECONDS_ALLOWED):
            return await step(context)

    try:
        return run_sync(run)
    except TimeoutError:
        reason = "It didn't answer in time"
    except OAuthError as error:
        # The first sentence names the fault, and the rest is advice for the SDK's users.
        is_ours = isinstance(error.__cause__, httpx2.TransportError)
        reason = str(error.__cause__) if is_ours else str(error).partition(". ")[0]
    raise Invalid.about("url", f"Its sign-in can't be set up. {reason}")
