"""`maxCallsPerConversation`, which counts the calls that were sent or are held.

A call is counted before it is sent, and refunded if it then never leaves. It is counted under
its tool's name and under its id, so that neither a rename nor a replacement starts the count anew.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import connection
from django.db.models import F
from django.utils import timezone

from oktivo.connections.encryption import digest
from oktivo.core.results import CallFailure
from tools_app.models import CallCount, Claim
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


@dataclass(frozen=True, slots=True)
class Limit:
    keys: tuple[str, ...]
    most: int


def limit_for(run: Run) -> Limit | None:
    """Raises `CallFailure` for a call that can't be counted."""
    most = run.tool.spec.max_calls_per_conversation
    if most is None:
        return None
    if not run.conversation_key:
        raise CallFailure("call_limit_reached", _NO_CONVERSATION)
    return Limit(_keys(run.conversation_key, run.tool.spec.tool_name, run.tool.id), most)


async def spend_limit(run: Run, limit: Limit) -> None:
    """Raises `CallFailure` once the conversation has had its calls."""
    if not await run.runtime.writer.submit(spend_limits, limit, lock=run.conversation_key):
        raise over_limit(run)
    run.committed = Committed(limit_keys=limit.keys)


def spend_limits(limits: Sequence[Limit]) -> list[bool]:
    """For each, whether the call is within its limit."""
    now, results = connection.ops.adapt_datetimefield_value(timezone.now()), []
    with connection.cursor() as cursor:
        for limit in limits:
            spent = []
            for key in limit.keys:
                cursor.execute(_SPEND, [key, now, limit.most])
                if cursor.rowcount == 1:
                    spent.append(key)
            results.append(len(spent) == len(limit.keys))
            if not results[-1]:
                refund(spent)
    return results


def limit_keys_of(claim: Claim) -> tuple[str, ...]:
    """Empty if the claim's call wasn't counted."""
    return _keys(claim.conversation_key, claim.tool_name, claim.tool_id) if claim.is_counted else ()


def _keys(conversation_key: str | None, name: str, tool_id: str | None) -> tuple[str, ...]:
    return tuple(digest(conversation_key, each) for each in (name, tool_id) if each)


def refund(keys: Sequence[str]) -> None:
    if keys:
        CallCount.unscoped.filter(id__in=keys, count__gt=0).update(count=F("count") - 1)


def over_limit(run: Run) -> CallFailure:
    most = run.tool.spec.max_calls_per_conversation
    detail = f"This tool may be used {most} time{'s' * (most != 1)} in a conversation, and no more."
    return CallFailure("call_limit_reached", detail)
