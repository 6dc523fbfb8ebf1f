"""`maxCallsPerConversation` and `maxCallsPerCaller`, which count the calls sent or held.

A call is counted before it is sent, and refunded if it then never leaves. A conversation counts it
under its tool's name and under its id, so that neither a rename nor a replacement starts the count
anew. A caller has a row for each call, so that any run of so many hours keeps to the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db import connection
from django.db.models import F, QuerySet
from django.utils import timezone

from oktivo.connections.encryption import digest
from oktivo.core.results import CallFailure
from oktivo.core.rule_fields import CallerLimit
from oktivo.db.clock import database_now
from tools_app.models import CallCount, CallerCall, Claim
from tools_app.runtime.run import Committed, Run

_TABLE = CallCount._meta.db_table
# One statement, since a refund doesn't wait for the conversation's lock.
_SPEND = (
    f"INSERT INTO {_TABLE} (id, created_at, count) VALUES (%s, %s, 1)"
    f" ON CONFLICT (id) DO UPDATE SET count = {_TABLE}.count + 1 WHERE {_TABLE}.count < %s"
)
_NO_CONVERSATION = (
    "This tool is limited to a number of uses in a conversation, and this call names none, "
    "so nothing was done."
)
_NO_CALLER = (
    "This tool is limited to a number of uses for each caller, and who is calling isn't known, "
    "so nothing was done."
)


@dataclass(frozen=True, slots=True)
class Limit:
    log_id: str
    conversation_keys: tuple[str, ...]
    per_conversation: int | None
    # A digest of the customer, the tool and the caller. Whoever spends the limit must lock it.
    caller_key: str
    per_caller: CallerLimit | None

    @property
    def keys(self) -> tuple[str, ...]:
        """What `refund` takes."""
        return (self.log_id, *self.conversation_keys)


def limit_for(run: Run) -> Limit | None:
    """Raises `CallFailure` for a call that can't be counted."""
    spec, keys, caller_key = run.tool.spec, tuple[str, ...](), ""
    most = spec.max_calls_per_conversation
    per_caller = None if run.call.is_test else spec.max_calls_per_caller
    if most is None and per_caller is None:
        return None
    if most:
        if not run.conversation_key:
            raise CallFailure("call_limit_reached", _NO_CONVERSATION)
        keys = _keys(run.conversation_key, spec.tool_name, run.tool.id)
    if per_caller:
        if not (caller := run.prepared.caller.identity):
            raise CallFailure("call_limit_reached", _NO_CALLER)
        caller_key = caller_limit_key(run.toolbox.customer_id, run.tool.id, caller)
    return Limit(run.log_id, keys, most, caller_key, per_caller)


def caller_limit_key(customer_id: str, tool_id: str, identity: tuple[str, str]) -> str:
    return digest(customer_id, tool_id, identity)


async def spend_limit(run: Run, limit: Limit) -> None:
    """Raises `CallFailure` once the conversation or the caller has had its calls."""
    lock = (run.conversation_key, limit.caller_key)
    if not await run.runtime.writer.submit(spend_limits, limit, lock=lock):
        raise over_limit(run)
    run.committed = Committed(limit_keys=limit.keys)


def spend_limits(limits: Sequence[Limit]) -> list[bool]:
    """For each, whether the call is within its limits."""
    return [_spend(limit) for limit in limits]


def _spend(limit: Limit) -> bool:
    now, spent = connection.ops.adapt_datetimefield_value(timezone.now()), []
    with connection.cursor() as cursor:
        for key in limit.conversation_keys:
            cursor.execute(_SPEND, [key, now, limit.per_conversation])
            if cursor.rowcount == 1:
                spent.append(key)
    if len(spent) == len(limit.conversation_keys) and _spend_callers(limit):
        return True
    refund(spent)
    return False


def _spend_callers(limit: Limit) -> bool:
    if limit.per_caller is None:
        return True
    now, window = database_now(), timedelta(hours=limit.per_caller.hours)
    recent = CallerCall.unscoped.filter(caller_key=limit.caller_key, counted_at__gt=now - window)
    if recent.count() >= limit.per_caller.calls:
        return False
    CallerCall.unscoped.create(
        id=limit.log_id, caller_key=limit.caller_key, counted_at=now, expires_at=now + window
    )
    return True


def counted_calls(limit: Limit) -> QuerySet[CallerCall, str]:
    """The log ids of the calls that count against this caller."""
    return CallerCall.unscoped.filter(caller_key=limit.caller_key).values_list("id", flat=True)


def limit_keys_of(claim: Claim) -> tuple[str, ...]:
    """What `refund` takes to undo whatever the claim's call was counted towards."""
    if not claim.is_counted:
        return (claim.id,)
    return (claim.id, *_keys(claim.conversation_key, claim.tool_name, claim.tool_id))


def _keys(conversation_key: str | None, name: str, tool_id: str | None) -> tuple[str, ...]:
    return tuple(digest(conversation_key, each) for each in (name, tool_id) if each)


def refund(keys: Sequence[str]) -> None:
    if keys:
        CallCount.unscoped.filter(id__in=keys, count__gt=0).update(count=F("count") - 1)
        CallerCall.unscoped.filter(id__in=keys).delete()


def over_limit(run: Run) -> CallFailure:
    spec, limits = run.tool.spec, []
    if most := spec.max_calls_per_conversation:
        limits.append(f"{_count(most, 'time')} in a conversation")
    if each := spec.max_calls_per_caller:
        limits.append(
            f"{_count(each.calls, 'time')} for one caller in {_count(each.hours, 'hour')}"
        )
    detail = f"This tool may be used {' and '.join(limits)}, and no more."
    return CallFailure("call_limit_reached", detail)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
