from django.db import models

from oktivo.connections.encryption import SealedField


class DigestKey(models.Model):
    """One row. It stays with the digests, so that a new secret key forgets no write."""

    sealed_key = SealedField()

    def __str__(self) -> str:
        return "The digest key"
