from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Customer, Owned
from oktivo.connections.sealing import SealedField, unseal
from oktivo.core.auth import Auth, Credential
from oktivo.storage import JsonTextField


class Connection(Owned):
    name = models.CharField(max_length=200)
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    # A tool's own `auth`. It is never listed, and no other tool can attach it.
    is_private = models.BooleanField(default=False)
    origins = JsonTextField(default=list)
    public_auth = JsonTextField(default=dict)
    sealed_auth = SealedField()
    updated_at = models.DateTimeField(default=timezone.now)

    def open(self) -> Credential:
        return Credential(Auth.model_validate(unseal(self.sealed_auth)), frozenset(self.origins))


class UserCredential(Owned):
    """One end user's own secret, for `{{user.creds.<name>}}`."""

    customer = models.ForeignKey(Customer, models.CASCADE, related_name="+")
    user_id = models.CharField(max_length=200)
    name = models.CharField(max_length=64)
    origins = JsonTextField(default=list)
    sealed_value = SealedField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["customer", "user_id", "name"], name="one_user_secret")
        ]


class SigningSecret(Owned):
    sealed_value = SealedField()
    # Set once a newer one exists. Until then, requests carry a signature under each.
    retires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization"],
                condition=models.Q(retires_at=None),
                name="one_current_signing_secret",
            )
        ]
