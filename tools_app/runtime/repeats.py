"""What becomes of a write that has already succeeded in its conversation.

It gets the first result while that is surely what the model wants. Otherwise the model is
questioned, and the write is sent once the caller has had the chance to answer.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from oktivo.connections.encryption import digest
from oktivo.core.results import Ending, done_earlier
from oktivo.db.clock import database_now
from tools_app.models import Claim
from tools_app.runtime.answers import present_ending

_QUESTION_LIFETIME = timedelta(minutes=5)
_TIME_TO_ASK_THE_CALLER = timedelta(seconds=5)
_WRITES_TOLD = 10


@dataclass(frozen=True, slots=True)
class History:
    """A write that succeeded, and what its conversation has done since."""

    first: Claim
    # The latest other writes, oldest first: each one's tool, and when it ended.
    writes_since: list[tuple[str, datetime]]
    now: datetime

    @property
    def is_already_done(self) -> bool:
        first = self.first
        if self.writes_since:
            return False
        if first.told_after_ms is None:
            return True
        window = timedelta(milliseconds=first.told_after_ms + first.window_ms)
        return self.now < first.ends_at + window

    @property
    def is_question_answered(self) -> bool:
        """Whether the model was questioned, and can have asked the caller since."""
        asked = self.first.questioned_at
        if asked is None or self.now - asked > _QUESTION_LIFETIME:
            return False
        return self.now - asked >= _TIME_TO_ASK_THE_CALLER

    def question(self) -> Ending:
        def age(moment: datetime) -> int:
            return max(0, round((self.now - moment).total_seconds()))

        since = [(name, age(ended)) for name, ended in self.writes_since]
        return done_earlier(present_ending(self.first)[0].result, age(self.first.ends_at), since)


def read_history(first: Claim) -> History:
    later = Claim.unscoped.filter(
        conversation_key=first.conversation_key, ends_at__gt=first.ends_at, state="succeeded"
    )
    # A read or a mock that needed approval has a claim too, but no origin.
    others = later.exclude(request_id=first.request_id).exclude(origin_key=digest(""))
    latest = others.order_by("-ends_at").values_list("tool_name", "ends_at")[:_WRITES_TOLD]
    return History(first, list(latest)[::-1], database_now())


def start_window(claim: Claim) -> None:
    """The model is now being told of a success that it hadn't heard of."""
    waited = max(database_now() - claim.ends_at, timedelta()) // timedelta(milliseconds=1)
    untold = Claim.unscoped.filter(id=claim.id, state="succeeded", told_after_ms=None)
    untold.update(told_after_ms=waited)
