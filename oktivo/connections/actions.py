"""Every change to connections. A secret never gains an origin without being entered again."""

from django.db.models import Model, QuerySet
from django.utils import timezone
from pydantic import Field

from oktivo.accounts.access import Actor, Scope
from oktivo.accounts.audit import action, record
from oktivo.accounts.selectors import found, owner_for
from oktivo.connections.encryption import encrypt
from oktivo.connections.models import UNDO_PERIOD, Connection, ReplacedSecret
from oktivo.connections.selectors import get_changeable
from oktivo.connections.targets import check_auth_targets, check_base_url, clean_origins
from oktivo.connections.token_store import TokenValues, status_of, store_sign_in, token_key
from oktivo.core.api_model import ApiModel, Name, Url, without
from oktivo.core.auth import NO_AUTH, Auth, Credential
from oktivo.core.errors import Conflict, Forbidden, Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.stored import STORED_AUTH

_READ_ONLY = frozenset({"connectionId", "orgUID", "createdAt", "updatedAt", "status", "auth"})


class ConnectionFields(ApiModel):
    name: Name
    origins: tuple[Url, ...] = Field(
        default=(), max_length=50, description="A new connection's default to its `baseUrl`"
    )
    base_url: Url | None = Field(default=None, description="For the tools whose slot it fills")
    customer_uid: Name | None = None


@action
def create_connection(actor: Actor, *, fields: JsonObject) -> Connection:
    actor.require(Scope.TOOLS_WRITE)
    actor.require_whole_customer()
    connection = Connection(id=new_id("con"), organization_id=actor.organization_id)
    return _save(actor, connection, fields, NO_AUTH, "connection.created")


@action
def update_connection(actor: Actor, *, connection_id: str, changes: JsonObject) -> Connection:
    connection = get_changeable(actor, connection_id)
    fields = {**_fields_of(connection), **changes}
    if actor.customer_id and not fields["customerUID"]:
        raise Forbidden("Only an org admin can share a connection with the whole organization")
    return _save(actor, connection, fields, connection.open().auth, "connection.updated")


@action
def undo_replacement(actor: Actor, *, connection_id: str) -> Connection:
    """Restores the previous secret, only for the origins that it was saved for."""
    connection = get_changeable(actor, connection_id)
    replaced = list_replaced_secrets().filter(connection=connection).first()
    if replaced is None:
        raise Conflict("Its secret hasn't been replaced in the last day: enter the one you want")
    origins = [origin for origin in connection.origins if origin in replaced.origins]
    if not origins:
        raise Conflict("The earlier secret was saved for other origins: enter the one you want")
    fields = {**_fields_of(connection), "origins": origins}
    return _save(actor, connection, fields, replaced.open().auth, "connection.restored")


@action
def finish_sign_in(
    actor: Actor, *, connection_id: str, auth: Auth, tokens: TokenValues
) -> Connection:
    """Stores the tokens that `auth` got for a person's sign-in.

    The caller has checked who may sign in, since a connect link's user has no account.
    """
    own = Connection.unscoped.filter(organization_id=actor.organization_id)
    connection = found(own, connection_id, "Connection")
    if connection.open().auth != auth:
        raise Conflict("The connection was changed during the sign-in: connect again")
    if not connection.needs_sign_in:
        _keep_for_undo(connection)
    _store(connection, store_sign_in(auth, tokens))
    record(
        actor,
        "connection.signed_in",
        connection.id,
        connection.name,
        customer_id=connection.customer_id,
    )
    return connection


def list_replaced_secrets() -> QuerySet[ReplacedSecret]:
    """The replaced secrets that can still be restored, latest first."""
    kept = ReplacedSecret.unscoped.filter(created_at__gt=timezone.now() - UNDO_PERIOD)
    return kept.order_by("-created_at")


def purge_replaced_secrets() -> None:
    ReplacedSecret.unscoped.filter(created_at__lte=timezone.now() - UNDO_PERIOD).delete()


@action
def delete_connection(actor: Actor, *, connection_id: str) -> None:
    connection = get_changeable(actor, connection_id)
    if users := list_users_of(connection):
        raise Conflict(f"This connection is used by {_names(users)}")
    record(
        actor,
        "connection.deleted",
        connection.id,
        connection.name,
        customer_id=connection.customer_id,
    )
    connection.delete()


def list_users_of(connection: Connection) -> list[Model]:
    """The live rows that point at a connection. They belong to apps that this one can't import."""
    return [
        row
        for relation in Connection._meta.related_objects
        if relation.related_model is not ReplacedSecret
        for row in getattr(connection, relation.get_accessor_name() or "").all()
        if getattr(row, "deleted_at", None) is None
    ]


def save_private_connection(
    actor: Actor, stored: Connection | None, credential: Credential
) -> Connection:
    """Stores a tool's own `auth` in a private connection, inside the action that saves the tool.

    A new origin makes a new connection, so that history keeps one that fits the old origin.
    """
    if stored is None or not stored.is_private or set(stored.origins) != credential.origins:
        stored = Connection(id=new_id("con"), organization_id=actor.organization_id)
        stored.is_private, stored.origins = True, sorted(credential.origins)
    elif stored.open() == credential:
        return stored
    else:
        _keep_for_undo(stored)
    _store(stored, credential.auth)
    return stored


def _fields_of(connection: Connection) -> JsonObject:
    return {
        "name": connection.name,
        "origins": connection.origins,
        "baseUrl": connection.base_url,
        "customerUID": connection.customer_id,
    }


def _choose_origins(wanted: ConnectionFields, is_new: bool) -> list[str]:
    if not wanted.base_url:
        return clean_origins(wanted.origins)
    origin = check_base_url(wanted.base_url)
    origins = [origin] if is_new and not wanted.origins else clean_origins(wanted.origins)
    if origin not in origins:
        raise Invalid.about("baseUrl", f"{origin} isn't one of the origins: add it to them")
    return origins


def _save(
    actor: Actor, connection: Connection, fields: JsonObject, stored: Auth, event: str
) -> Connection:
    wanted = ConnectionFields.parse(without(fields, _READ_ONLY))
    is_new, base_url = not connection.sealed_auth, wanted.base_url or ""
    origins = _choose_origins(wanted, is_new)
    gains_origin = not set(origins) <= set(connection.origins)
    auth = stored.updated(fields.get("auth", {}), new_origin=gains_origin)
    # An address alone is enough for tools whose requests are signed.
    if auth.is_empty and not (base_url and (fields.get("auth") or not is_new)):
        raise Invalid.missing("auth")
    check_auth_targets(auth)
    customer_id = owner_for(actor, wanted.customer_uid)
    is_moved = not is_new and customer_id != connection.customer_id
    if is_moved and customer_id:
        users = list_users_of(connection)
        if others := [row for row in users if getattr(row, "customer_id", None) != customer_id]:
            raise Conflict(f"This connection is used beyond that customer, by {_names(others)}")
    is_replaced = not is_new and auth != connection.open().auth
    if actor.customer_id and auth.needs_person:
        had = {} if is_new else connection.open().auth.oauth_app()
        connection.is_app_set_by_member |= auth.oauth_app() != had
    if is_moved:
        # The connection's new owner must not be able to restore the old owner's secret.
        connection.replaced_secrets.all().delete()
    elif is_replaced:
        _keep_for_undo(connection)
    connection.name, connection.origins, connection.customer_id = wanted.name, origins, customer_id
    changed: JsonObject = {"origins": origins, "authChanged": is_new or is_replaced}
    if base_url != connection.base_url:
        connection.base_url = changed["baseUrl"] = base_url
        connection.is_url_set_by_member = bool(base_url and actor.customer_id)
    _store(connection, auth)
    record(actor, event, connection.id, connection.name, customer_id=customer_id, **changed)
    return connection


def _keep_for_undo(connection: Connection) -> None:
    ReplacedSecret.unscoped.create(
        id=new_id("old"),
        connection=connection,
        origins=connection.origins,
        sealed_auth=connection.sealed_auth,
        saved_at=connection.updated_at,
    )


def _store(connection: Connection, auth: Auth) -> None:
    connection.public_auth, connection.sealed_auth = (
        auth.public(),
        encrypt(STORED_AUTH.write(auth.whole())),
    )
    key, connection.status = token_key(auth), status_of(auth)
    if key != connection.token_key or not connection.needs_sign_in:
        connection.revoked_at = None
    elif not connection._state.adding:
        # A renewal may have found the grant revoked since this row was read.
        connection.refresh_from_db(fields=["revoked_at"])
    connection.token_key, connection.updated_at = key, timezone.now()
    connection.save(force_insert=connection._state.adding)


def _names(rows: list[Model]) -> str:
    return ", ".join(sorted(map(str, rows)))
