from django.db import models

from oktivo.accounts.models import Owned
from oktivo.connections.encryption import SealedField


class Draft(Owned):
    """One person's unsaved work on a tool. It may hold secrets, so it is encrypted and expires."""

    user_id = models.CharField(max_length=40)
    sealed_state = SealedField()
    expires_at = models.DateTimeField(db_index=True)
