from datetime import timedelta

from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Customer, Owned, Row
from oktivo.connections.encryption import SealedField, decrypt
from oktivo.core.auth import Credential
from oktivo.core.stored import STORED_AUTH
from oktivo.db.fields import JsonTextField

# How long a secret that was replaced or removed can be brought back.
UNDO_PERIOD = timedelta(hours=24)


class ConnectionStatus(models.TextChoices):
    READY = "ready"
    NEEDS_SIGN_IN = "needs_sign_in"


class Connection(Owned):
    name = models.CharField(max_length=200)
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    # A tool's own `auth`. It is never listed, and no other tool can attach it.
    is_private = models.BooleanField(default=False)
    origins = JsonTextField(default=list)
    # Where the tools go whose slot it fills. It is within `origins`.
    base_url = models.TextField(db_default="", default="")
    # Set when a member chose the base URL. The customer's secret then signs requests to it.
    is_url_set_by_member = models.BooleanField(db_default=False, default=False)
    # Set for good once a member has chosen any part of its OAuth app.
    is_app_set_by_member = models.BooleanField(db_default=False, default=False)
    public_auth = JsonTextField(default=dict)
    sealed_auth = SealedField()
    updated_at = models.DateTimeField(default=timezone.now)
    status = models.CharField(
        max_length=20, choices=ConnectionStatus, db_default="ready", default="ready"
    )
    # When its sign-in stopped working. None for one that nobody has signed in to yet.
    revoked_at = models.DateTimeField(null=True)
    # The id of its `TokenSet`, which may not exist yet.
    token_key = models.CharField(max_length=40, db_default="", default="", db_index=True)

    @property
    def needs_sign_in(self) -> bool:
        return self.status == ConnectionStatus.NEEDS_SIGN_IN

    @property
    def label(self) -> str:
        """Its name, with its customer's where that is needed to tell it from others'."""
        owner = self.customer.name if self.customer else ""
        return self.name if owner in self.name else f"{owner}'s {self.name}"

    @property
    def takes_sign_in(self) -> bool:
        return bool(self.public_auth.get("grant") == "authorization_code")

    @property
    def can_lend_app(self) -> bool:
        """Whether another customer may use its OAuth app, whose chooser could get the tokens."""
        return self.takes_sign_in and not self.is_app_set_by_member

    @property
    def secret_names(self) -> set[str]:
        return set(self.public_auth.get("secretNames", ()))

    def serves(self, customer_id: str | None) -> bool:
        """Whether a tool, server or agent of that customer's may be attached to it."""
        return self.customer_id in (None, customer_id)

    def reaches(self, origin: str) -> bool:
        """Whether it was saved for that origin. A tool that sends nothing has no origin."""
        return not origin or origin in self.origins

    def open(self) -> Credential:
        return _open(self.sealed_auth, self.origins)


class TokenSet(Row):
    """A credential's current tokens. It has no owner, since an unsaved tool's test needs one."""

    sealed_tokens = SealedField(default="")
    expires_at = models.DateTimeField(null=True)
    renew_at = models.DateTimeField(null=True)
    # Set from before a renewal is sent until its outcome is stored.
    lease = models.CharField(max_length=40, default="")
    leased_until = models.DateTimeField(null=True)
    retry_at = models.DateTimeField(null=True)
    is_revoked = models.BooleanField(default=False)
    # When a process last read it for a call.
    used_at = models.DateTimeField(default=timezone.now)


class ConnectLink(Owned):
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    # Of the link's token.
    digest = models.CharField(max_length=64, unique=True)
    # The connection's `terms_of` when the link was made.
    terms = models.CharField(max_length=40)
    # A user's or a key's.
    maker_id = models.CharField(max_length=40)
    expires_at = models.DateTimeField()


class PendingAuthorization(Row):
    """Someone is away at an OAuth provider. Its id is a digest of the state that they carry."""

    sealed_details = SealedField()


class ReplacedSecret(Row):
    """What a connection held from `saved_at` until this row was made, kept so as to undo that."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="replaced_secrets")
    origins = JsonTextField(default=list)
    sealed_auth = SealedField()
    saved_at = models.DateTimeField()

    def open(self) -> Credential:
        return _open(self.sealed_auth, self.origins)


def _open(sealed_auth: str, origins: list[str]) -> Credential:
    return Credential(STORED_AUTH.open("The credential", decrypt(sealed_auth)), frozenset(origins))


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
    # None for the organization's own secret.
    customer = models.ForeignKey(Customer, models.CASCADE, null=True, related_name="+")
    sealed_value = SealedField()
    # Set once a newer one exists. Until then, requests carry a signature under each.
    retires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization"],
                condition=models.Q(retires_at=None, customer=None),
                name="one_current_signing_secret",
            ),
            models.UniqueConstraint(
                fields=["customer"],
                condition=models.Q(retires_at=None),
                name="one_current_customer_secret",
            ),
        ]
