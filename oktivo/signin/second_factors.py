"""Authenticator apps (RFC 6238) and recovery codes. A code works once, and guessing is slowed."""

import base64
import math
import re
import secrets
import time
import unicodedata
from datetime import timedelta
from textwrap import wrap

import pyotp
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from oktivo.accounts.access import Actor
from oktivo.accounts.actions import end_sessions, get_managed_user
from oktivo.accounts.audit import action, record
from oktivo.accounts.authentication import actor_for, hash_token
from oktivo.accounts.models import User
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.errors import Conflict, Invalid, Throttled
from oktivo.core.ids import new_id
from oktivo.signin.models import SecondFactor

_RECOVERY_CODES = 10
_FREE_GUESSES = 5
# Each further wrong code doubles the wait, from a minute up to about 17 hours.
_MOST_DOUBLINGS = 10
_WRONG = "That code is wrong, or has been used. Enter the next one that your app shows"


def find_second_factor(user_id: str) -> SecondFactor | None:
    return SecondFactor.unscoped.filter(user_id=user_id).first()


def add_second_factor(user: User, *, secret: str, code: str) -> list[str]:
    """Ends the user's sessions and tokens. Returns recovery codes that are never shown again."""
    if (step := _find_step(secret, _clean(code), after=0)) is None:
        problem = "That code is wrong. Scan the picture again, and check your phone's clock"
        raise Invalid.about("code", problem)
    codes = [base64.b32encode(secrets.token_bytes(10)).decode() for _ in range(_RECOVERY_CODES)]
    factor = SecondFactor(
        id=new_id("fac"),
        user=user,
        sealed_secret=encrypt(secret),
        last_step=step,
        recovery_digests=[hash_token(_clean(each)) for each in codes],
    )
    _add(actor_for(user), factor)
    return ["-".join(wrap(each.lower(), 4)) for each in codes]


def use_code(user: User, code: str) -> None:
    """Uses up a code from the app, or a recovery code. Call it outside any transaction."""
    # A wrong code is counted and committed first, and refused afterwards.
    if not _try_code(actor_for(user), _clean(code)):
        raise Invalid.about("code", _WRONG)


@action
def reset_second_factor(actor: Actor, *, user_id: str) -> None:
    """For someone else, who has lost their phone and their recovery codes."""
    user = get_managed_user(actor, user_id)
    if user.id == actor.user_id:
        raise Conflict("To remove your own, use the second factor page")
    _remove(actor, user)


def remove_own_second_factor(user: User, *, code: str) -> None:
    use_code(user, code)
    _remove(actor_for(user), user)


@action
def _add(actor: Actor, factor: SecondFactor) -> None:
    if find_second_factor(actor.id):
        raise Conflict("You already have a second factor")
    factor.save()
    end_sessions(factor.user)
    record(actor, "user.second_factor_added", actor.id, actor.label)


@action
def _remove(actor: Actor, user: User) -> None:
    if not SecondFactor.unscoped.filter(user=user).delete()[0]:
        raise Conflict(f"{user.email} has no second factor")
    end_sessions(user)
    record(actor, "user.second_factor_removed", user.id, user.email)


@action
def _try_code(actor: Actor, code: str) -> bool:
    factor = find_second_factor(actor.id)
    if factor is None:
        return False
    now = timezone.now()
    if factor.locked_until and factor.locked_until > now:
        minutes = math.ceil((factor.locked_until - now) / timedelta(minutes=1))
        raise Throttled(f"Too many wrong codes. Try again in {minutes} min")
    if step := _find_step(decrypt(factor.sealed_secret), code, after=factor.last_step):
        factor.last_step, factor.failures = step, 0
    elif hash_token(code) in factor.recovery_digests:
        factor.recovery_digests.remove(hash_token(code))
        factor.failures = 0
        record(actor, "user.recovery_code_used", actor.id, actor.label, is_cached=False)
    else:
        factor.failures += 1
        if (extra := factor.failures - _FREE_GUESSES) >= 0:
            factor.locked_until = now + timedelta(minutes=2 ** min(extra, _MOST_DOUBLINGS))
    # Not the secret, which a key rotation may be rewriting.
    factor.save(update_fields=["last_step", "recovery_digests", "failures", "locked_until"])
    return not factor.failures


def _find_step(secret: str, code: str, after: int) -> int | None:
    """A phone's clock may be one step ahead or behind."""
    app = pyotp.TOTP(secret)
    now = int(time.time()) // app.interval
    steps = (step for step in (now + 1, now, now - 1) if step > after)
    return next((s for s in steps if constant_time_compare(app.generate_otp(s), code)), None)


def _clean(code: str) -> str:
    """People type the spaces and dashes that they are shown."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKC", code).lower())
