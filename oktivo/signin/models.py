from django.db import models

from oktivo.accounts.models import Row, User
from oktivo.connections.encryption import SealedField
from oktivo.db.fields import JsonTextField


class SecondFactor(Row):
    """A user's authenticator app. It is stored only once a code from it has been entered."""

    user = models.OneToOneField(User, models.CASCADE, related_name="second_factor")
    sealed_secret = SealedField()
    # The 30-second step of the last code that was accepted. Only later ones work.
    last_step = models.BigIntegerField()
    # Of the recovery codes that are still unused.
    recovery_digests = JsonTextField(default=list)
    # Wrong codes since the last right one.
    failures = models.PositiveIntegerField(default=0)
    locked_until = models.DateTimeField(null=True)
