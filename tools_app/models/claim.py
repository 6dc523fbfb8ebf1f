from datetime import datetime, timedelta

from django.db import models

from oktivo.accounts.models import Row
from oktivo.connections.encryption import SealedField

CLAIM_LIFETIME = timedelta(hours=24)
# The time that a write's own process has, after the deadline, to record how it ended.
SETTLING_TIME = timedelta(seconds=1)


class Claim(Row):
    """The right to send one write, committed before it is sent. It has its log row's id."""

    organization_id = models.CharField(max_length=40)
    customer_id = models.CharField(max_length=40)
    agent_id = models.CharField(max_length=40)
    tool_name = models.CharField(max_length=64)
    tool_id = models.CharField(max_length=40, db_default="")
    # Digests: of the call id with its conversation and user, of the arguments, of the user.
    call_key = models.CharField(max_length=32, unique=True)
    arguments_key = models.CharField(max_length=32)
    user_key = models.CharField(max_length=32)
    conversation_key = models.CharField(max_length=32, null=True)
    # A digest of what the caller meant, cleared once this write stops answering repeats. A
    # failed write keeps it only to pass its idempotency key on.
    intent = models.CharField(max_length=32, null=True, db_index=True)
    # The same, with the values that this write saved in place of those that it used.
    # A call that failed in the background keeps its intent here, so that a repeat hears of it.
    next_intent = models.CharField(max_length=32, null=True)
    # `intent` with the tool's id in place of its name, so that a rename hides no repeat.
    intent_by_id = models.CharField(max_length=32, null=True)
    # For a call that was answered by another's write: that write's claim.
    repeat_of = models.CharField(max_length=40, null=True)
    # running, held, succeeded, failed, unknown, repeat, or read_back
    state = models.CharField(max_length=10)
    origin_key = models.CharField(max_length=32)
    # Shared by the calls of one batch, which don't end each other's windows.
    request_id = models.CharField(max_length=40)
    window_ms = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    # While running, the deadline. While held, the expiry. After that, when the endpoint answered or
    # was given up on, by the database's clock: this orders a conversation's writes.
    ends_at = models.DateTimeField()
    # How long after `ends_at` the model heard of its success, which starts the repeat window.
    told_after_ms = models.PositiveIntegerField(null=True, db_default=0)
    # When the open question about a repeat of it was first put. Sending one closes it.
    # For a read-back, when its line was handed out.
    questioned_at = models.DateTimeField(null=True)
    # The caller's turn at that time, if the call said.
    questioned_turn = models.PositiveIntegerField(null=True)
    # The idempotency key of the same write, which the endpoint turned away before.
    inherited_key = models.CharField(max_length=40, db_default="")
    # Whether it counts towards `maxCallsPerConversation`.
    is_counted = models.BooleanField(db_default=True)
    # Kept only while the call may yet be run: when held, running or unknown.
    sealed_call = SealedField()
    sealed_answer = SealedField()

    class Meta:
        indexes = [
            models.Index(fields=["conversation_key", "ends_at"], name="claims_by_conversation"),
            models.Index(
                fields=["organization_id", "id"],
                condition=models.Q(sealed_call__gt=""),
                name="claims_not_settled",
            ),
            models.Index(
                fields=["next_intent"],
                condition=models.Q(next_intent__isnull=False),
                name="claims_by_next_intent",
            ),
            models.Index(
                fields=["intent_by_id"],
                condition=models.Q(intent__isnull=False),
                name="claims_by_tool_id",
            ),
        ]

    @property
    def confirmation_id(self) -> str:
        return self.id.replace("log_", "cnf_")

    @property
    def idempotency_key(self) -> str:
        return self.inherited_key or self.id

    def state_at(self, now: datetime) -> str:
        """Time alone moves a claim on, so a crash needs no recovery step."""
        if self.state == "running" and now > self.ends_at + SETTLING_TIME:
            return "unknown"
        return "expired" if self.state == "held" and now > self.ends_at else self.state


class CallCount(Row):
    """How often one conversation has called one tool. Its id is a digest of the two."""

    count = models.PositiveIntegerField(default=0)


class CallerCall(Row):
    """A call that counts towards `maxCallsPerCaller`. It has its log row's id."""

    # A digest of the customer, the tool and the caller.
    caller_key = models.CharField(max_length=32)
    # By the database's clock.
    counted_at = models.DateTimeField()
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["caller_key", "counted_at"], name="calls_by_caller")]


class Erasure(Row):
    """Tells running calls that their conversation was erased. Its id is the conversation's."""

    # By the database's clock.
    first_kept_id = models.CharField(max_length=40)
