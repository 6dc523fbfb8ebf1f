from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Row
from oktivo.connections.encryption import SealedField


class Transcript(Row):
    """A chat's history. It has the same id as its `Conversation`."""

    sealed_history = SealedField()
    # The lease: which turn may write the history, and until when.
    turn_id = models.CharField(max_length=40, default="")
    busy_until = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)
