"""End users' own credentials, each bound to its origins."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from oktivo.accounts.access import Actor, Feature, Scope, require_feature
from oktivo.accounts.audit import action, record
from oktivo.accounts.selectors import get_customer
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.connections.models import UserCredential
from oktivo.connections.targets import clean_origins
from oktivo.core.api_model import ApiModel, Name, Url
from oktivo.core.auth import Secret, SecretName
from oktivo.core.errors import NotFound
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject


class UserSecret(ApiModel):
    value: Annotated[Secret, Field(min_length=1, repr=False)]
    origins: tuple[Url, ...] = Field(max_length=50)


class _Address(ApiModel):
    user_id: Name
    name: SecretName


@action
def put_user_credential(
    actor: Actor, *, customer_id: str, user_id: str, name: str, fields: JsonObject
) -> UserCredential:
    address = _locate(actor, customer_id, user_id, name)
    secret = UserSecret.parse(fields)
    UserCredential.unscoped.filter(**address).delete()
    credential = UserCredential.unscoped.create(
        id=new_id("ucr"),
        organization_id=actor.organization_id,
        origins=clean_origins(secret.origins),
        sealed_value=encrypt(secret.value),
        **address,
    )
    record(actor, "vault.saved", credential.id, name, customer_id=customer_id, is_cached=False)
    return credential


@action
def delete_user_credential(actor: Actor, *, customer_id: str, user_id: str, name: str) -> None:
    credential = UserCredential.unscoped.filter(
        **_locate(actor, customer_id, user_id, name)
    ).first()
    if credential is None:
        raise NotFound("Credential not found")
    record(actor, "vault.deleted", credential.id, name, customer_id=customer_id, is_cached=False)
    credential.delete()


def open_user_credentials(
    customer_id: str, user_id: str, names: Collection[str], origin: str
) -> dict[str, str]:
    """Decrypts the user's credentials that have these names and may be sent to the origin."""
    rows = UserCredential.unscoped.filter(customer_id=customer_id, user_id=user_id, name__in=names)
    return {row.name: decrypt(row.sealed_value) for row in rows if origin in row.origins}


def _locate(actor: Actor, customer_id: str, user_id: str, name: str) -> JsonObject:
    actor.require(Scope.AGENTS_WRITE)
    customer = get_customer(actor, customer_id)
    actor.require_whole_customer()
    require_feature(customer.active_features, Feature.DYNAMIC_TOOLS)
    address = _Address.parse({"userId": user_id, "name": name})
    return {"customer": customer, "user_id": address.user_id, "name": address.name}
