from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from oktivo.db.fields import JsonTextField


class Row(models.Model):
    """There is no `objects`: views get rows from selectors, which check who is asking."""

    id = models.CharField(primary_key=True, max_length=40)
    created_at = models.DateTimeField(default=timezone.now)

    unscoped: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        abstract = True


class Organization(Row):
    name = models.CharField(max_length=200)
    # The plan: the features that its admins may hand to customers.
    features = JsonTextField(default=list)
    # Raised by every change, so that each process knows when its caches are stale.
    revision = models.BigIntegerField(default=0)
    requires_second_factor = models.BooleanField(default=False, db_default=False)
    requires_sso = models.BooleanField(default=False, db_default=False)


class Owned(Row):
    organization = models.ForeignKey(Organization, models.PROTECT, related_name="+")

    class Meta:
        abstract = True


class Customer(Owned):
    name = models.CharField(max_length=200)
    features = JsonTextField(default=list)
    # The row stays, since deleted agents and tools, and their history, still point at it.
    deleted_at = models.DateTimeField(null=True)

    @property
    def active_features(self) -> frozenset[str]:
        return frozenset(self.features) & frozenset(self.organization.features)


class Role(models.TextChoices):
    ADMIN = "admin", "Org admin"
    EDITOR = "editor"
    VIEWER = "viewer"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())


class User(AbstractBaseUser, Owned):
    email = models.EmailField(unique=True)
    role = models.CharField(max_length=10, choices=Role)
    # None for org admins, who see every customer.
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    is_superadmin = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    # Raised to end every session and token for good.
    session_epoch = models.PositiveIntegerField(default=0, db_default=0)
    # Who they were at their first single sign-on, since an address can pass to someone else.
    sso_issuer = models.TextField(default="", db_default="")
    sso_subject = models.TextField(default="", db_default="")

    unscoped: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="members_have_a_customer",
                condition=models.Q(role="admin", customer=None)
                | (~models.Q(role="admin") & models.Q(customer__isnull=False)),
            )
        ]

    @property
    def is_invited(self) -> bool:
        """They have neither chosen a password nor used single sign-on yet."""
        return not self.has_usable_password() and self.last_login is None

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        by_password: str = super()._get_session_auth_hash(secret)  # type: ignore[misc]
        return f"{by_password}.{self.session_epoch}" if self.session_epoch else by_password


class ApiKey(Owned):
    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64, unique=True)
    # The key's last characters, by which people tell keys apart.
    hint = models.CharField(max_length=8)
    scopes = JsonTextField(default=list)
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    agent_id = models.CharField(max_length=40, null=True)
    # None when no user made it.
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    revoked_at = models.DateTimeField(null=True)


class AuditEntry(Owned):
    customer_id = models.CharField(max_length=40, null=True)
    actor_id = models.CharField(max_length=40)
    actor_label = models.CharField(max_length=254)
    action = models.CharField(max_length=40)
    subject_id = models.CharField(max_length=40)
    subject_name = models.CharField(max_length=254)
    # Names and ids only, never a value that could be a secret.
    details = JsonTextField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["organization", "id"]),
            models.Index(fields=["organization", "action", "id"], name="audit_by_action"),
        ]
