from typing import ClassVar, Self

from django.db import models
from django.utils import timezone

from logs_app.details import pack_detail, unpack_detail
from oktivo.accounts.models import Owned, Row
from oktivo.connections.encryption import SealedField
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.results import PUT_OFF
from oktivo.db.fields import JsonTextField

ENDPOINT_FAILURE = "webhook_failure"
FORBIDDEN = 403

# The conditions of partial indexes. A query must repeat one word for word to use its index.
IN_CONVERSATION = models.Q(conversation_id__gt="")
NOT_SUCCEEDED = ~models.Q(outcome="succeeded")
OF_WEBHOOK = models.Q(kind="webhook") | models.Q(kind="function")
OF_MCP = models.Q(kind="mcp")


class CallLog(Row):
    """One call. It names its tool and agent as they were, and outlives both."""

    organization_id = models.CharField(max_length=40)
    # Empty for a test that belongs to no one customer.
    customer_id = models.CharField(max_length=40)
    agent_id = models.CharField(max_length=40)
    agent_name = models.CharField(max_length=200)
    tool_id = models.CharField(max_length=40)
    tool_name = models.CharField(max_length=200)
    # The connection that filled the tool's slot, if it has one.
    connection_id = models.CharField(max_length=40, null=True)
    kind = models.CharField(max_length=10)
    is_shared = models.BooleanField()
    # The route that the call came through, such as api, test or mcp.
    source = models.CharField(max_length=20)
    call_id = models.CharField(max_length=200)
    conversation_id = models.CharField(max_length=200)
    # Who called. Both are left out where the tool hides them, but their digests never are.
    caller_number = models.CharField(max_length=200, null=True)
    user_id = models.CharField(max_length=200, null=True)
    # Digests of the user id, the number and the number's last digits: see `callers`.
    user_key = models.CharField(max_length=32, null=True)
    number_key = models.CharField(max_length=32, null=True)
    ending_key = models.CharField(max_length=16, null=True)
    outcome = models.CharField(max_length=10)
    error = models.CharField(max_length=40)
    tag = models.CharField(max_length=20)
    repeated = models.BooleanField()
    # Whether a request left for the endpoint, or tried to.
    was_sent = models.BooleanField()
    status = models.PositiveSmallIntegerField(null=True)
    duration_ms = models.PositiveIntegerField()
    # A write is logged as unknown before it is sent, which is the truth if we then crash.
    running_until = models.DateTimeField(null=True)
    # Together they hold `detail`: see `details`.
    plain_detail = JsonTextField(db_column="detail", default=dict)
    packed_detail = models.BinaryField(null=True)

    class Meta:
        # Ids sort by time, so these serve date ranges too. Every call pays for each index that
        # it enters, so the filters that single out rare rows have partial ones.
        indexes = [
            models.Index(fields=["organization_id", "id"], name="logs_by_organization"),
            models.Index(fields=["customer_id", "id"], name="logs_by_customer"),
            models.Index(fields=["agent_id", "id"], name="logs_by_agent"),
            models.Index(fields=["tool_id", "id"], name="logs_by_tool"),
            models.Index(
                fields=["conversation_id", "id"],
                condition=IN_CONVERSATION,
                name="logs_by_conversation",
            ),
            models.Index(
                fields=["outcome", "organization_id", "id"],
                condition=NOT_SUCCEEDED,
                name="logs_by_outcome",
            ),
            models.Index(
                fields=["organization_id", "id"], condition=OF_WEBHOOK, name="logs_of_webhooks"
            ),
            models.Index(fields=["organization_id", "id"], condition=OF_MCP, name="logs_of_mcp"),
            models.Index(
                fields=["user_key", "id"],
                condition=models.Q(user_key__isnull=False),
                name="logs_by_user",
            ),
            models.Index(
                fields=["ending_key", "id"],
                condition=models.Q(ending_key__isnull=False),
                name="logs_by_number",
            ),
        ]

    @property
    def detail(self) -> JsonObject:
        """Arguments, request, attempts, response and result, all scrubbed. Assign to change it."""
        return unpack_detail(self.plain_detail, self.packed_detail)

    @detail.setter
    def detail(self, detail: JsonObject) -> None:
        vars(self).update(pack_detail(detail))

    @property
    def was_put_off(self) -> bool:
        return self.error in PUT_OFF

    @property
    def is_running(self) -> bool:
        return self.running_until is not None and self.running_until > timezone.now()


class Rollup(models.Model):
    """One hour of the calls of an organization, a customer or an agent: see `rollups`."""

    # Starts with the hour, so that an hour's rows are one range.
    id = models.CharField(primary_key=True, max_length=300)
    owner_id = models.CharField(max_length=40)
    # Empty for all of the owner's tools together.
    tool_key = models.CharField(max_length=220)
    # Hours since 1970.
    hour = models.PositiveIntegerField()
    tally = JsonTextField()

    unscoped: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        indexes = [models.Index(fields=["owner_id", "tool_key", "hour"], name="rollups_by_owner")]


class RolledHour(models.Model):
    """How much of an hour its rollups cover, and the log's checksums when they were made."""

    hour = models.PositiveIntegerField(primary_key=True)
    until = models.DateTimeField()
    census = JsonTextField()

    unscoped: ClassVar[models.Manager[Self]] = models.Manager()


class Incident(Owned):
    """A period in which one tool's endpoint was failing, or one connection's if it has a slot."""

    tool_id = models.CharField(max_length=40, db_index=True)
    tool_name = models.CharField(max_length=200)
    connection_id = models.CharField(max_length=40, db_default="", default="")
    connection_label = models.TextField(db_default="", default="")
    error = models.CharField(max_length=40)
    status = models.PositiveSmallIntegerField(null=True)
    # Set while a tool keeps failing and recovering: successes before then don't close it.
    quiet_until = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tool_id", "connection_id"],
                condition=models.Q(closed_at=None),
                name="one_open_incident",
            )
        ]


class AlertSettings(Owned):
    email = models.EmailField()
    # Encrypted, since anyone who has a chat service's webhook URL can post to it.
    sealed_url = SealedField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization"], name="one_alert_setting")]
