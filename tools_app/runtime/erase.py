"""Erases a conversation's logs, saved values and stored calls."""

from collections.abc import Sequence
from datetime import timedelta

from agents_app.conversations import conversation_key, forget
from logs_app.entries import erase_logs
from oktivo.core.ids import first_id_at
from oktivo.db.clock import database_now
from tools_app.models import Claim, Erasure
from tools_app.runtime.limits import limit_keys_of, refund
from tools_app.runtime.read_backs import READ_BACK

# Longer than any call runs, its late answer and its retried record included.
ERASURE_LIFETIME = timedelta(minutes=10)


def erase_conversations(conversations: Sequence[tuple[str, str]]) -> None:
    """Runs in the batch writer. The claims' digests stay, so that a resend isn't sent twice."""
    for agent_id, conversation_id in conversations:
        key = conversation_key(agent_id, conversation_id)
        claims = Claim.unscoped.filter(conversation_key=key)
        for hold in claims.filter(state="held"):
            if claims.filter(id=hold.id, state="held").update(state="failed", intent=None):
                refund(limit_keys_of(hold))
        claims.filter(state=READ_BACK).delete()
        claims.update(sealed_call="", sealed_answer="")
        erase_logs(agent_id, conversation_id)
        forget(key)
        Erasure(id=key, first_kept_id=first_id_at("log", database_now())).save()
