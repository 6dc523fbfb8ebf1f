"""Every change to organizations, customers, users and keys."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import models, transaction
from django.utils import timezone
from pydantic import Field

from oktivo.accounts.access import Actor, Feature, Scope, system_actor
from oktivo.accounts.audit import action, record
from oktivo.accounts.authentication import KEY_PREFIX, hash_token
from oktivo.accounts.models import ApiKey, Customer, Organization, Role, User
from oktivo.accounts.password_tokens import make_password_token
from oktivo.accounts.selectors import (
    found,
    get_customer,
    get_organization,
    list_keys,
    list_organizations,
    list_users,
)
from oktivo.core.api_model import ApiModel, Name, without
from oktivo.core.errors import Conflict, Forbidden, Invalid
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject


class _Named(ApiModel):
    name: Name


class CustomerFields(_Named):
    features: tuple[Feature, ...] | None = Field(
        default=None, description="A new customer's default to all of the organization's plan"
    )


@dataclass(frozen=True, slots=True)
class NewOrganization:
    organization: Organization
    customer: Customer
    admin: User
    # Empty when the admin is to be invited.
    password: str


@transaction.atomic
def create_organization(
    *,
    name: str,
    email: str,
    features: Collection[str] = tuple(Feature),
    superadmin: bool = False,
    by: Actor | None = None,
) -> NewOrganization:
    """Creates an organization with one customer and one admin. `by` is None for a command."""
    if by:
        by.require_superadmin()
    organization = Organization.unscoped.create(
        id=new_id("org"), name=_name(name), features=_known(features)
    )
    actor = system_actor(organization.id, by.label if by else "Command line")
    record(actor, "organization.created", organization.id, organization.name)
    customer = create_customer(actor, name=name, features=features)
    admin = create_user(actor, email=email, role=Role.ADMIN)
    password = "" if by else _generate_password(admin)
    admin.is_superadmin = superadmin
    admin.save()
    return NewOrganization(organization, customer, admin, password)


@transaction.atomic
def set_plan(actor: Actor, *, organization_id: str, features: Collection[str]) -> Organization:
    organization = found(list_organizations(actor), organization_id, "Organization")
    organization.features = _known(features)
    organization.save(update_fields=["features"])
    visitor = replace(actor, organization_id=organization.id)
    record(visitor, "plan.changed", organization.id, organization.name, features=_known(features))
    return organization


@action
def create_customer(actor: Actor, *, name: str, features: Collection[str] = ()) -> Customer:
    customer = Customer(id=new_id("cus"), organization_id=actor.organization_id)
    return _save_customer(actor, customer, name, features, "customer.created")


@action
def update_customer(
    actor: Actor, *, customer_id: str, name: str, features: Collection[str]
) -> Customer:
    customer = get_customer(actor, customer_id)
    return _save_customer(actor, customer, name, features, "customer.updated")


@action
def save_customer(actor: Actor, *, fields: JsonObject, customer_id: str | None = None) -> Customer:
    """Creates a customer, or updates one in part."""
    stored = get_customer(actor, customer_id) if customer_id else None
    kept = {"name": stored.name} if stored else {}
    wanted = CustomerFields.parse(kept | without(fields, frozenset({"customerUID"})))
    usual = stored.active_features if stored else get_organization(actor).features
    name, features = wanted.name, usual if wanted.features is None else wanted.features
    if stored:
        return update_customer(actor, customer_id=stored.id, name=name, features=features)
    return create_customer(actor, name=name, features=features)


@action
def delete_customer(actor: Actor, *, customer_id: str) -> None:
    """Only one that has nothing left. Its keys are revoked, and its stored secrets erased."""
    customer = get_customer(actor, customer_id)
    _require_customer_manager(actor)
    for key in list_keys(actor).filter(customer=customer, revoked_at=None):
        revoke_key(actor, key_id=key.id)
    left = []
    # Most of these belong to apps that this one can't import.
    for relation in Customer._meta.get_fields(include_hidden=True):
        if not isinstance(relation, models.ManyToOneRel) or relation.related_model is ApiKey:
            continue
        model = relation.field.model
        rows = model._default_manager.filter(**{relation.field.name: customer})
        if relation.on_delete is models.CASCADE:
            rows.delete()
        elif relation.on_delete is models.PROTECT:
            live = (row for row in rows if not getattr(row, "deleted_at", None))
            if any(model is not User or getattr(row, "is_active", True) for row in live):
                left.append(str(model._meta.verbose_name_plural).replace("mcp", "MCP"))
    if left:
        raise Conflict(f"{customer.name} still has {', '.join(sorted(left))}: remove them first")
    customer.deleted_at = timezone.now()
    customer.save()
    record(actor, "customer.deleted", customer.id, customer.name)


@action
def create_user(actor: Actor, *, email: str, role: str, customer_id: str | None = None) -> User:
    """The user has no password until they follow an invitation."""
    actor.require_org_admin()
    user = User(id=new_id("usr"), organization_id=actor.organization_id, email=clean_email(email))
    if User.unscoped.filter(email=user.email).exists():
        raise Conflict.about("email", "A user with this email address already exists")
    user.set_unusable_password()
    return _save_user(actor, user, role, customer_id, "user.created")


@action
def update_user(
    actor: Actor, *, user_id: str, role: str, customer_id: str | None, is_active: bool | None = None
) -> User:
    """Pages call `change_access` instead, which also discards the drafts that the user loses."""
    user = get_managed_user(actor, user_id)
    if user.id == actor.user_id and (role != Role.ADMIN or is_active is False):
        raise Conflict("You can't remove your own access: ask another org admin")
    if is_active is not None:
        user.is_active = is_active
    if is_active is False:
        user.session_epoch += 1
        _cancel_invitations(user)
    return _save_user(actor, user, role, customer_id, "user.updated")


@action
def issue_reset_token(actor: Actor, *, user_id: str) -> str:
    """A token for an admin to hand to a user who has lost their password or invitation."""
    user = get_managed_user(actor, user_id)
    if user.id == actor.user_id:
        raise Conflict("To change your own password, use the password page")
    if not user.is_active:
        raise Conflict("This user can't sign in. Switch that on first")
    _cancel_invitations(user)
    forget_sso_account(user)
    event = "user.invited_again" if user.is_invited else "user.reset_link_made"
    record(actor, event, user.id, user.email, is_cached=False)
    return make_password_token(user)


def forget_sso_account(user: User) -> None:
    """For someone whose account at the provider was made anew. Their next one is taken as them."""
    user.sso_issuer = user.sso_subject = ""
    user.save(update_fields=["sso_issuer", "sso_subject"])


def end_sessions(user: User) -> None:
    """Ends their sessions and tokens. One that is then made from this `user` object works."""
    User.unscoped.filter(id=user.id).update(session_epoch=models.F("session_epoch") + 1)
    # Not read back, or a session made from it would survive an ending that came just before.
    user.session_epoch += 1


@transaction.atomic
def save_password(user: User) -> None:
    """Stores a password that `set_password` has hashed, which ends the user's tokens at once."""
    user.save(update_fields=["password"])
    actor = replace(system_actor(user.organization_id, user.email), id=user.id)
    record(actor, "user.password_changed", user.id, user.email)


def reset_password(user: User) -> str:
    """Returns a generated password that is never shown again."""
    password = _generate_password(user)
    save_password(user)
    return password


@action
def create_key(
    actor: Actor,
    *,
    name: str,
    scopes: Iterable[str],
    customer_id: str | None = None,
    agent_id: str | None = None,
) -> tuple[ApiKey, str]:
    """The key's row, and the key itself, which is never shown again.

    A key for one agent is made through `agents_app`, which checks the agent.
    """
    _require_key_manager(actor, agent_id)
    wanted = set(scopes)
    if not wanted or not wanted <= actor.scopes:
        raise Invalid.about("scopes", f"Choose one or more of {', '.join(sorted(actor.scopes))}")
    customer_id = customer_id or actor.customer_id
    # A key that a key makes has the same maker, and so ends with that person's access too.
    parent = None if actor.user_id else ApiKey.unscoped.filter(id=actor.id).first()
    token = KEY_PREFIX + secrets.token_urlsafe(32)
    key = ApiKey.unscoped.create(
        id=new_id("key"),
        organization_id=actor.organization_id,
        name=_name(name),
        digest=hash_token(token),
        hint=token[-4:],
        scopes=[scope for scope in Scope if scope in wanted],
        customer=get_customer(actor, customer_id) if customer_id else None,
        agent_id=agent_id,
        created_by_id=parent.created_by_id if parent else actor.user_id,
    )
    record(actor, "key.created", key.id, key.name, customer_id=key.customer_id, scopes=key.scopes)
    return key, token


@action
def revoke_key(actor: Actor, *, key_id: str) -> None:
    key = found(list_keys(actor).filter(revoked_at=None), key_id, "Key")
    _require_key_manager(actor, key.agent_id)
    key.revoked_at = timezone.now()
    key.save()
    record(actor, "key.revoked", key.id, key.name, customer_id=key.customer_id)


def clean_email(email: str) -> str:
    email = email.strip().lower()
    try:
        validate_email(email if len(email) <= 254 else "")
    except ValidationError:
        raise Invalid.about("email", "Enter a valid email address") from None
    return email


def get_managed_user(actor: Actor, user_id: str) -> User:
    # Locked, so that saving the row can't undo a change of password.
    user = found(list_users(actor).select_for_update(no_key=True), user_id, "User")
    if user.is_superadmin:
        actor.require_superadmin()
    return user


def _cancel_invitations(user: User) -> None:
    if user.is_invited:
        # A link's token is a hash of this column, and each unusable password is random.
        user.set_unusable_password()
        user.save(update_fields=["password"])


def _generate_password(user: User) -> str:
    password = secrets.token_urlsafe(15)
    user.set_password(password)
    return password


def _require_key_manager(actor: Actor, agent_id: str | None) -> None:
    if not actor.user_id:
        actor.require(Scope.ORG_MANAGE)
        actor.require_whole_customer()
    elif agent_id:
        actor.require(Scope.AGENTS_WRITE)
    else:
        actor.require_org_admin()


def _require_customer_manager(actor: Actor) -> None:
    actor.require_whole_organization()
    actor.require(Scope.ORG_MANAGE)


def _save_customer(
    actor: Actor, customer: Customer, name: str, features: Collection[str], event: str
) -> Customer:
    _require_customer_manager(actor)
    plan = get_organization(actor).features
    if unplanned := [f for f in _known(features) if f not in plan]:
        raise Forbidden(f"{unplanned[0]} isn't in the organization's plan: ask a superadmin")
    # A feature that the plan has lost stays handed out, and counts again if the plan regains it.
    dormant = [feature for feature in customer.features if feature not in plan]
    customer.name, customer.features = _name(name), _known([*features, *dormant])
    customer.save(force_insert=customer._state.adding)
    record(actor, event, customer.id, customer.name, features=customer.features)
    return customer


def _save_user(actor: Actor, user: User, role: str, customer_id: str | None, event: str) -> User:
    if role not in Role.values:
        raise Invalid.about("role", f"Choose one of {', '.join(Role.values)}")
    if role != Role.ADMIN and not customer_id:
        raise Invalid.about("customerUID", "An editor or a viewer belongs to one customer")
    user.role = role
    user.customer = None if role == Role.ADMIN else get_customer(actor, customer_id or "")
    user.save()
    record(
        actor,
        event,
        user.id,
        user.email,
        role=role,
        active=user.is_active,
        customerUID=user.customer_id,
    )
    return user


def _name(name: str) -> str:
    return _Named.parse({"name": name}).name


def _known(features: Collection[str]) -> list[str]:
    if unknown := set(features) - set(Feature):
        raise Invalid.about("features", f"There is no feature {min(unknown)}")
    return [feature.value for feature in Feature if feature in features]
