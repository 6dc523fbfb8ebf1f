from django.db import models

from oktivo.connections.encryption import SealedField


class DigestKey(models.Model):
    """One row: the key of the stored digests. With it, a new secret key can't hide a repeat."""

    sealed_key = SealedField()

    def __str__(self) -> str:
        return "The digest key"
