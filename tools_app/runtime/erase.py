"""Erases a conversation's logs, saved values and stored calls."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet

from agents_app.conversations import conversation_key, forget
from logs_app.entries import erase_logs
from logs_app.models import CallLog
from oktivo.core.ids import first_id_at
from oktivo.db.bulk import upsert
from oktivo.db.clock import database_now
from tools_app.models import Claim, Erasure
from tools_app.runtime.limits import limit_keys_of, refund
from tools_app.runtime.read_backs import READ_BACK

# Longer than any call runs, its late answer and its retried record included.
ERASURE_LIFETIME = timedelta(minutes=10)


def erase_conversations(conversations: Sequence[tuple[str, str]]) -> list[int]:
    """Runs in the batch writer. Returns how many logs each conversation had."""
    counts = []
    for agent_id, conversation_id in conversations:
        key = conversation_key(agent_id, conversation_id)
        _empty_claims(Claim.unscoped.filter(conversation_key=key))
        counts.append(erase_logs(agent_id, conversation_id))
        forget(key)
        mark_erased([key])
    return counts


def erase_calls(log_ids: Sequence[str]) -> list[int]:
    """The same for calls that are in no conversation."""
    _empty_claims(Claim.unscoped.filter(id__in=log_ids))
    mark_erased(log_ids)
    return [CallLog.unscoped.filter(id=log_id).delete()[0] for log_id in log_ids]


def mark_erased(marks: Sequence[str]) -> None:
    """Tells running calls. A mark is a conversation's key, a log's id or a `caller_mark`."""
    first_kept_id = first_id_at("log", database_now())
    upsert([Erasure(id=mark, first_kept_id=first_kept_id) for mark in marks])


def caller_mark(owner_id: str, caller_key: str) -> str:
    """For a caller's calls to one agent, customer or organization. Both ids end at random."""
    return owner_id[-12:] + caller_key[-28:]


def _empty_claims(claims: QuerySet[Claim]) -> None:
    """The claims' digests stay, so that a resend isn't sent twice."""
    for hold in claims.filter(state="held"):
        if claims.filter(id=hold.id, state="held").update(state="failed", intent=None):
            refund(limit_keys_of(hold))
    claims.filter(state=READ_BACK).delete()
    claims.update(sealed_call="", sealed_answer="")
