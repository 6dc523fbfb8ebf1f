from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Row
from oktivo.connections.encryption import SealedField


class Conversation(Row):
    """Its id is a digest of the agent's id and the caller's `conversationId`."""

    sealed_state = SealedField()
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)
