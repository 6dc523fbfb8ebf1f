"""What an organization requires of a sign-in.

It is checked as a session or token is issued. Requiring more ends those that may fall short, so no
later request has to check again.
"""

from django.db.models import F

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, record
from oktivo.accounts.models import User
from oktivo.accounts.selectors import get_organization, list_users
from oktivo.core.errors import Conflict, Forbidden, Invalid, Unauthenticated
from oktivo.signin.second_factors import find_second_factor, use_code


def check_password_allowed(user: User) -> None:
    if user.organization.requires_sso:
        raise Forbidden("Your organization signs in with single sign-on, not with a password")


def needs_second_factor(user: User) -> bool:
    return user.organization.requires_second_factor or bool(find_second_factor(user.id))


def check_token_request(user: User, code: str) -> None:
    """What must hold, besides the password, before a user is given API tokens."""
    check_password_allowed(user)
    if not needs_second_factor(user):
        return
    if not find_second_factor(user.id):
        raise Forbidden("Your organization requires a second factor. Sign in at /login to add one")
    if not code:
        raise Unauthenticated.about("code", "Send a code from your authenticator app")
    try:
        use_code(user, code)
    except Invalid as wrong:
        raise Unauthenticated(wrong.message, wrong.errors) from None


@action
def set_requirements(
    actor: Actor,
    *,
    second_factor: bool | None = None,
    sso: bool | None = None,
    has_used_sso: bool = False,
) -> None:
    """None leaves one as it is. An admin can require only what has worked for them."""
    users, organization = list_users(actor), get_organization(actor)
    ended = users.none()
    if second_factor and not organization.requires_second_factor:
        if not find_second_factor(actor.id):
            raise Conflict.about("secondFactor", "Add a second factor for yourself first")
        ended = users.filter(second_factor=None)
    if sso and not organization.requires_sso:
        if not has_used_sso:
            raise Conflict.about("sso", "Sign in with single sign-on yourself first")
        ended = users
    ended.update(session_epoch=F("session_epoch") + 1)
    wanted = {"second_factor": second_factor, "sso": sso}
    for name, is_required in wanted.items():
        if is_required not in (None, getattr(organization, field := f"requires_{name}")):
            setattr(organization, field, is_required)
            organization.save(update_fields=[field])
            event = f"organization.{name}_{'required' if is_required else 'optional'}"
            record(actor, event, organization.id, organization.name)
