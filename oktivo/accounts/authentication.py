"""From a token or a signed-in user to an actor."""

import hashlib
import hmac
from dataclasses import replace

from django.conf import settings
from rest_framework_simplejwt.exceptions import TokenError
from rest_framework_simplejwt.tokens import AccessToken, RefreshToken, Token

from oktivo.accounts.access import ALL_SCOPES, READ_SCOPES, Actor, Scope
from oktivo.accounts.models import ApiKey, Customer, Role, User
from oktivo.core.errors import Unauthenticated
from oktivo.db.snapshots import keep_snapshots

KEY_PREFIX = "okt_"

_REFUSED = "The API key or token is invalid, expired or revoked"


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise Unauthenticated("Send an API key or a token as Authorization: Bearer …")
    return token.strip()


def authenticate(token: str) -> Actor:
    if token.startswith(KEY_PREFIX):
        return _actor_for_digest(hash_token(token))
    user, claims = _read_token(AccessToken, token)
    return replace(actor_for(user), expires_at=claims["exp"])


def actor_for(user: User) -> Actor:
    return Actor(
        organization_id=user.organization_id,
        id=user.id,
        label=user.email,
        scopes=READ_SCOPES if user.role == Role.VIEWER else ALL_SCOPES,
        features=_features(user.organization_id, user.customer_id),
        customer_id=user.customer_id,
        user_id=user.id,
        is_org_admin=user.role == Role.ADMIN,
        is_superadmin=user.is_superadmin,
    )


def actor_by_id(organization_id: str, actor_id: str) -> Actor:
    """A user or key as it is now. Raises `Unauthenticated` if it can no longer act."""
    own = {"organization_id": organization_id, "id": actor_id}
    user = User.unscoped.filter(**own, is_active=True).first()
    return actor_for(user) if user else _actor_for_key(**own)


def issue_tokens(user: User) -> dict[str, str]:
    refresh = RefreshToken.for_user(user)
    # A new password ends every token, as it ends every session.
    refresh["session"] = user.get_session_auth_hash()
    return {"access": str(refresh.access_token), "refresh": str(refresh)}


def refresh_tokens(refresh: str) -> dict[str, str]:
    """A new access token. The refresh token keeps its expiry, so a stolen one can't live on."""
    user, _ = _read_token(RefreshToken, refresh)
    return {**issue_tokens(user), "refresh": refresh}


def check_internal_secret(sent: str) -> None:
    if not settings.INTERNAL_SECRET:
        raise Unauthenticated("Internal routes are off until OKTIVO_INTERNAL_SECRET is set")
    if not hmac.compare_digest(hash_token(sent), hash_token(settings.INTERNAL_SECRET)):
        raise Unauthenticated("The header x-api-secret is missing or wrong")


def hash_token(token: str) -> str:
    # Keys, links' tokens and recovery codes are long and random, so a fast hash is enough.
    return hashlib.sha256(token.encode()).hexdigest()


@keep_snapshots
def _actor_for_digest(digest: str) -> Actor:
    return _actor_for_key(digest=digest)


def _actor_for_key(**match: str) -> Actor:
    key = next(iter(ApiKey.unscoped.filter(revoked_at=None, **match)), None)
    if key is None:
        raise Unauthenticated(_REFUSED)
    return Actor(
        organization_id=key.organization_id,
        id=key.id,
        label=f"Key: {key.name}",
        # A newer release may have stored a scope that this one doesn't know.
        scopes=frozenset(scope for scope in Scope if scope in key.scopes),
        features=_features(key.organization_id, key.customer_id),
        customer_id=key.customer_id,
        agent_id=key.agent_id,
    )


def _read_token(kind: type[Token], token: str) -> tuple[User, Token]:
    try:
        claims = kind(token)  # type: ignore[arg-type]
    except TokenError:
        raise Unauthenticated(_REFUSED) from None
    user = User.unscoped.filter(id=claims.get("user_id"), is_active=True).first()
    if user is None or claims.get("session") != user.get_session_auth_hash():
        raise Unauthenticated(_REFUSED)
    return user, claims


@keep_snapshots
def _features(organization_id: str, customer_id: str | None) -> frozenset[str]:
    """An organization-wide actor has every feature that any of its customers has."""
    customers = Customer.unscoped.filter(organization_id=organization_id, deleted_at=None)
    if customer_id:
        customers = customers.filter(id=customer_id)
    kinds = customers.values_list("features", "organization__features").distinct()
    return frozenset(feature for own, plan in kinds for feature in own if feature in plan)
