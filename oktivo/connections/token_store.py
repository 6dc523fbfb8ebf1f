"""The tokens that all processes share, and the lease that lets one of them renew each.

The lease is committed before a refresh token is sent. One that runs out therefore tells of a
process that died with the token perhaps spent, and such a token is never sent again.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta

from django.db.models import F, QuerySet
from django.utils import timezone

from oktivo.connections.encryption import decrypt, digest, encrypt
from oktivo.connections.models import (
    UNDO_PERIOD,
    Connection,
    ConnectionStatus,
    ReplacedSecret,
    TokenSet,
)
from oktivo.core.auth import Auth
from oktivo.core.errors import Conflict
from oktivo.core.ids import new_id
from oktivo.core.stored import read_record
from oktivo.db.clock import database_now
from oktivo.db.transactions import durable_transaction
from oktivo.jobs.actions import enqueue

REVOKED_JOB = "connection.revoked"

# How long a token request may take.
FETCH_SECONDS = 20
# Enough for a second request with the client's credentials spelled the other way.
_SIGN_IN_LEASE_SECONDS = 2 * FETCH_SECONDS + 5
# Any other request is safe to repeat, so its lease only spares the provider a crowd.
_SHORT_LEASE_SECONDS = 3
_LONGEST_MARGIN_SECONDS = 30
_RENEW_AFTER = 0.75
RENEWAL_PERIOD = timedelta(minutes=1)
# Some providers charge for each token, so one that no call uses is left to expire.
_KEPT_WARM_FOR = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class TokenValues:
    access_token: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    # Seconds for which the access token is good.
    lifetime: float = 0
    # The provider has been seen to leave the refresh token as it is.
    is_reusable: bool = False
    # The provider takes Basic credentials without form-encoding.
    wants_plain_basic: bool = False
    # The `settings_digest` of the credential that got the access token.
    settings: str = ""


@dataclass(frozen=True, slots=True)
class TokenTurn:
    """What a process finds when it wants a token. Times are in seconds from now."""

    tokens: TokenValues
    # Not above zero if there is no access token that the process may use.
    expires_in: float = 0
    renew_in: float = 0
    # Set if this process is to renew, and then to call `finish_renewal` or `abandon_renewal`.
    lease: str = ""
    needs_sign_in: bool = False
    # The provider's Retry-After.
    retry_in: float = 0


def token_key(auth: Auth) -> str:
    """The id of a credential's tokens. A sign-in keeps its id when the client secret changes."""
    if not auth.uses_tokens:
        return ""
    if auth.needs_person:
        return auth.sign_in or digest("refresh", auth.token_url, auth.refresh_token)
    return settings_digest(auth)


def settings_digest(auth: Auth) -> str:
    unused = ["signIn", "refreshToken", "authorizeUrl", "authorizeParams"]
    unused += [] if auth.type == "login" else ["secrets"]
    return digest("token", {k: v for k, v in auth.whole().items() if k not in unused})


def status_of(auth: Auth) -> ConnectionStatus:
    is_ready = auth.is_complete and not (
        auth.needs_person and TokenSet.unscoped.filter(id=token_key(auth), is_revoked=True).exists()
    )
    return ConnectionStatus.READY if is_ready else ConnectionStatus.NEEDS_SIGN_IN


def store_sign_in(auth: Auth, tokens: TokenValues) -> Auth:
    """Returns the credential that uses these tokens."""
    auth = auth.model_copy(update={"sign_in": new_id("sig"), "refresh_token": ""})
    _keep(TokenSet(id=auth.sign_in), auth, tokens, database_now())
    return auth


@durable_transaction()
def take_turn(auth: Auth, *, spent: str = "", due: str = "", is_for_call: bool = True) -> TokenTurn:
    """Reads the tokens and, if they are due and nobody else is renewing them, takes the lease.

    `spent` is an access token that was refused or has expired, and `due` one that soon will.
    """
    row, _ = _locked().get_or_create(id=token_key(auth))
    now = database_now()
    tokens = _open(row) if row.sealed_tokens else TokenValues(refresh_token=auth.refresh_token)
    if spent and spent == tokens.access_token:
        row.expires_at = row.renew_at = now
    elif due and due == tokens.access_token:
        row.renew_at = now
    turn = TokenTurn(tokens)
    if tokens.access_token and tokens.settings == settings_digest(auth):
        turn = TokenTurn(tokens, _until(row.expires_at, now), _until(row.renew_at, now))
    if is_for_call:
        row.used_at = now
    if row.is_revoked:
        # A connection may have been saved as ready just as the grant was found dead.
        _revoke(row)
    elif turn.renew_in <= 0 and _until(row.leased_until, now) <= 0:
        turn = _lease(row, auth, turn, now)
    row.save()
    return replace(turn, needs_sign_in=row.is_revoked)


def _lease(row: TokenSet, auth: Auth, turn: TokenTurn, now: datetime) -> TokenTurn:
    works_once = auth.needs_person and not turn.tokens.is_reusable
    if auth.needs_person and (not turn.tokens.refresh_token or (works_once and row.lease)):
        if turn.tokens.refresh_token or turn.expires_in <= 0:
            _revoke(row)
        return turn
    if (retry_in := _until(row.retry_at, now)) > 0:
        return replace(turn, retry_in=retry_in)
    seconds = _SIGN_IN_LEASE_SECONDS if auth.needs_person else _SHORT_LEASE_SECONDS
    row.lease, row.leased_until = new_id("lea"), now + timedelta(seconds=seconds)
    return replace(turn, lease=row.lease)


@durable_transaction()
def finish_renewal(auth: Auth, lease: str, tokens: TokenValues, age: float) -> None:
    """Stores what a request that was sent `age` seconds ago brought."""
    if row := _locked().filter(id=token_key(auth), lease=lease).first():
        if row.is_revoked:
            # The lease ran out while the database was down, but nothing was lost after all.
            _connections(row).update(status=ConnectionStatus.READY, revoked_at=None)
        _keep(row, auth, tokens, database_now() - timedelta(seconds=age))


@durable_transaction()
def abandon_renewal(auth: Auth, lease: str, *, is_revoked: bool, retry_in: float) -> None:
    if row := _locked().filter(id=token_key(auth), lease=lease).first():
        now = database_now()
        row.lease, row.leased_until = "", None
        row.retry_at = now + timedelta(seconds=retry_in)
        # The access token still works, so the next try can wait until halfway to its expiry.
        row.renew_at = now + timedelta(seconds=_until(row.expires_at, now) / 2)
        if is_revoked:
            _revoke(row)
        row.save()


def list_due() -> QuerySet[TokenSet, str]:
    """The ids of the tokens to renew between calls. One too short-lived for that is left out."""
    now = database_now()
    return TokenSet.unscoped.filter(
        is_revoked=False,
        renew_at__lte=now,
        expires_at__gt=F("renew_at") + RENEWAL_PERIOD,
        used_at__gt=now - _KEPT_WARM_FOR,
    ).values_list("id", flat=True)


def purge_tokens() -> None:
    """Erases the tokens of credentials that were replaced, deleted or never saved."""
    old = TokenSet.unscoped.filter(used_at__lte=timezone.now() - UNDO_PERIOD)
    if unused := set(
        old.exclude(id__in=Connection.unscoped.values("token_key")).values_list("id", flat=True)
    ):
        # A replacement that is undone needs its sign-in back.
        for replaced in ReplacedSecret.unscoped.iterator():
            with suppress(Conflict):
                unused.discard(token_key(replaced.open().auth))
        old.filter(id__in=unused).delete()


def usable_seconds(lifetime: float) -> tuple[float, float]:
    """When a new token stops being used, and when it is renewed."""
    # The margin covers the time that a request takes to arrive.
    return lifetime - min(lifetime / 10, _LONGEST_MARGIN_SECONDS), lifetime * _RENEW_AFTER


def _keep(row: TokenSet, auth: Auth, tokens: TokenValues, issued_at: datetime) -> None:
    row.sealed_tokens = encrypt(asdict(replace(tokens, settings=settings_digest(auth))))
    row.expires_at, row.renew_at = (
        issued_at + timedelta(seconds=seconds) for seconds in usable_seconds(tokens.lifetime)
    )
    row.lease, row.leased_until, row.retry_at, row.is_revoked = "", None, None, False
    row.save()


def _revoke(row: TokenSet) -> None:
    row.is_revoked = True
    for connection in _connections(row).filter(status=ConnectionStatus.READY):
        _connections(row).filter(id=connection.id).update(
            status=ConnectionStatus.NEEDS_SIGN_IN, revoked_at=timezone.now()
        )
        enqueue(REVOKED_JOB, connection.id, owner=connection.organization_id)


def _connections(row: TokenSet) -> QuerySet[Connection]:
    return Connection.unscoped.filter(token_key=row.id)


def _locked() -> QuerySet[TokenSet]:
    return TokenSet.unscoped.select_for_update()


def _open(row: TokenSet) -> TokenValues:
    return read_record(TokenValues, decrypt(row.sealed_tokens))


def _until(moment: datetime | None, now: datetime) -> float:
    return (moment - now).total_seconds() if moment else 0
