"""Changes a user's access, and discards the drafts that they lose."""

from collections.abc import Collection

from oktivo.accounts.access import Actor
from oktivo.accounts.actions import revoke_key, update_user
from oktivo.accounts.audit import action
from oktivo.accounts.models import Role
from oktivo.accounts.selectors import found, list_users
from tools_app.models import Draft


@action
def change_access(
    actor: Actor,
    *,
    user_id: str,
    role: str,
    customer_id: str | None,
    is_active: bool | None = None,
    revoked_key_ids: Collection[str] = (),
) -> bool:
    """Returns whether the user lost any access."""
    before = found(list_users(actor), user_id, "User")
    user = update_user(
        actor, user_id=user_id, role=role, customer_id=customer_id, is_active=is_active
    )
    has_lost = (
        (before.is_active and not user.is_active)
        or user.customer_id not in (None, before.customer_id)
        or (user.role == Role.VIEWER and before.role != Role.VIEWER)
    )
    if has_lost:
        # A draft holds secrets that were entered for a customer who may no longer be theirs.
        Draft.unscoped.filter(user_id=user.id).delete()
    for key_id in revoked_key_ids:
        revoke_key(actor, key_id=key_id)
    return has_lost
