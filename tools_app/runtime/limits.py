"""`maxCallsPerConversation`, which counts the calls that were sent or are held.

A call is counted before it is sent, and refunded if it then never leaves.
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
    key: str
    most: int


def limit_for(run: Run) -> Limit | None:
    """Raises `CallFailure` for a call that can't be counted."""
    most = run.tool.spec.max_calls_per_conversation
    if most is None:
        return None
    if not run.conversation_key:
        raise CallFailure("call_limit_reached", _NO_CONVERSATION)
    return Limit(digest(run.conversation_key, run.tool.spec.tool_name), most)


async def spend_limit(run: Run, limit: Limit) -> None:
    """Raises `CallFailure` once the conversation has had its calls."""
    if not await run.runtime.writer.submit(spend_limits, limit, lock=run.conversation_key):
        raise over_limit(run)
    run.committed = Committed(limit_key=limit.key)


def spend_limits(limits: Sequence[Limit]) -> list[bool]:
    """For each, whether the call is within its limit."""
    now, results = connection.ops.adapt_datetimefield_value(timezone.now()), []
    with connection.cursor() as cursor:
        for limit in limits:
            cursor.execute(_SPEND, [limit.key, now, limit.most])
            results.append(cursor.rowcount == 1)
    return results


def limit_key_of(claim: Claim) -> str:
    """Empty if the claim's call wasn't counted."""
    return digest(claim.conversation_key, claim.tool_name) if claim.is_counted else ""


def refund(limit_key: str) -> None:
    if limit_key:
        CallCount.unscoped.filter(id=limit_key, count__gt=0).update(count=F("count") - 1)


def over_limit(run: Run) -> CallFailure:
    most = run.tool.spec.max_calls_per_conversation
    detail = f"This tool may be used {most} time{'s' * (most != 1)} in a conversation, and no more."
    return CallFailure("call_limit_reached", detail)
