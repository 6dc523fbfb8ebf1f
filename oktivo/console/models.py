from django.db import models


class SecretKeyMark(models.Model):
    """One row: a digest under the secret key of the process that started last."""

    digest = models.CharField(max_length=32)

    def __str__(self) -> str:
        return self.digest
