"""The database's side of a read-back: which lines a caller is being asked, and in which turn.

An open read-back is a claim that grants nothing. It holds only digests, and answers no resend or
repeat. It is deleted in the commit that grants its call, so one answer allows one call.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q

from oktivo.connections.encryption import digest
from oktivo.db.bulk import new_row, upsert
from oktivo.db.clock import database_now
from tools_app.models import Claim

READ_BACK = "read_back"
QUESTION_LIFETIME = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class ReadBack:
    # A digest of the line and of the values in it.
    line_key: str
    # False if the caller said no, or if the call must wait for another that is being read back.
    may_run: bool


def settle_read_back(claim: Claim, read_back: ReadBack, turn: int, repeats: str) -> bool:
    """Whether the caller has agreed to this call. If not, it is now read back from `turn`.

    `repeats` is the id of an identical write that the caller is told of with the line.
    """
    now = database_now()
    key = digest(claim.intent_by_id or claim.intent, claim.user_key, read_back.line_key, repeats)
    asked = Claim.unscoped.filter(conversation_key=claim.conversation_key, state=READ_BACK)
    answered = asked.filter(
        arguments_key=key, questioned_turn=turn - 1, questioned_at__gte=now - QUESTION_LIFETIME
    )
    if read_back.may_run and answered.delete()[0]:
        return True
    same_tool = Q(tool_id=claim.tool_id) if claim.tool_id else Q(tool_name=claim.tool_name)
    asked.filter(same_tool, Q(arguments_key=key) | ~Q(questioned_turn=turn)).delete()
    columns = {
        **vars(claim),
        **dict.fromkeys(("intent", "intent_by_id"), None),
        "state": READ_BACK,
        # Not its call id's key, which the call that follows may use.
        "call_key": digest(READ_BACK, claim.id),
        "arguments_key": key,
        "questioned_at": now,
        "questioned_turn": turn,
        "is_counted": False,
        "sealed_call": "",
    }
    upsert([new_row(Claim, columns)])
    return False
