"""Commits how a call ended: its log row, its claim and its saved values, all or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from agents_app.conversations import Change, apply_changes, conversation_key, forget
from logs_app.entries import erase_logs, save_logs
from logs_app.models import CallLog
from oktivo.bulk import upsert
from oktivo.core.ids import new_id
from oktivo.core.results import Ending
from oktivo.keyed import fetch, select_by_id
from tools_app.models import Claim, Erasure
from tools_app.runtime.recording import write_up
from tools_app.runtime.run import Run
from tools_app.runtime.services import Write

# Longer than any call runs, its late answer and its retried record included.
ERASURE_LIFETIME = timedelta(minutes=5)

_SETTLED_COLUMNS = ("state", "intent", "next_intent", "ends_at", "sealed_call", "sealed_answer")


@dataclass(frozen=True, slots=True)
class _Closing:
    conversation_key: str
    log: CallLog
    claim: Claim | None
    saving: Change | None


async def close_call(
    run: Run, ending: Ending, *, claim: Claim | None = None, repeat_of: str = ""
) -> None:
    saving = saving_for(run) if run.to_save or not repeat_of else None
    log = write_up(run, ending, repeat_of=repeat_of)
    closing = _Closing(run.conversation_key, log, claim, saving)
    await run.runtime.record(Write(_commit, closing, run.conversation_key))


def saving_for(run: Run) -> Change | None:
    """Each run replaces or clears its `saveFields`, so a failed look-up leaves nothing stale."""
    names = run.tool.spec.save_fields
    if not names or not run.conversation_key:
        return None
    saved = {name: run.to_save.get(name) for name in names}
    return Change(run.conversation_key, saved=saved, log_id=run.log_id, user_id=run.user.get("id"))


def erase_conversations(conversations: Sequence[tuple[str, str]]) -> None:
    """Runs in the writer. Only digests stay, so that a resend still isn't sent twice."""
    for agent_id, conversation_id in conversations:
        key = conversation_key(agent_id, conversation_id)
        claims = Claim.unscoped.filter(conversation_key=key)
        claims.filter(state="held").update(state="failed", intent=None)
        claims.update(sealed_call="", sealed_answer="")
        erase_logs(agent_id, conversation_id)
        forget(key)
        Erasure(id=key, first_kept_id=new_id("log")).save()


def _commit(closings: Sequence[_Closing]) -> None:
    keys = {closing.conversation_key for closing in closings} - {""}
    first_kept = fetch(select_by_id(Erasure, "first_kept_id", keys)) if keys else {}
    kept = []
    for closing in closings:
        # A call that was under way when its conversation was erased must not bring it back.
        if closing.log.id > first_kept.get(closing.conversation_key, ""):
            kept.append(closing)
        elif closing.claim:
            closing.claim.sealed_call = closing.claim.sealed_answer = ""
    upsert([closing.claim for closing in closings if closing.claim], _SETTLED_COLUMNS)
    save_logs([closing.log for closing in kept])
    apply_changes([closing.saving for closing in kept if closing.saving])
