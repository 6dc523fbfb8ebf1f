from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Row
from oktivo.connections.encryption import SealedField


class Conversation(Row):
    """Its id is a digest of the agent's id and the caller's `conversationId`."""

    sealed_state = SealedField()
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)


class Transcript(Row):
    """A chat's history. It has the same id as its `Conversation`."""

    sealed_history = SealedField()
    # The lease: which turn may write the history, and until when.
    turn_id = models.CharField(max_length=40, default="")
    busy_until = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)


class ConversationCaller(Row):
    """A caller who was named in a conversation's context, so that an erasure finds it."""

    conversation_key = models.CharField(max_length=32, db_index=True)
    agent_id = models.CharField(max_length=40)
    conversation_id = models.CharField(max_length=200)
    # The digest of a user id or of a number: see `logs_app.callers`.
    caller_key = models.CharField(max_length=32, db_index=True)
