from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Customer, Owned
from oktivo.connections.models import Connection
from oktivo.db.fields import JsonTextField


class McpServer(Owned):
    """Its tools take their address, credential and owner from here."""

    name = models.CharField(max_length=200)
    url = models.TextField()
    headers = JsonTextField(default=list)
    # None when it is organization-wide.
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    connection = models.ForeignKey(
        Connection, models.PROTECT, null=True, related_name="mcp_servers"
    )
    # The server's tools as last accepted and, if they differ, as the last sync found them.
    listing = JsonTextField(default=dict)
    pending_listing = JsonTextField(null=True)
    protocol_version = models.CharField(max_length=10)
    synced_at = models.DateTimeField(default=timezone.now)
    # Why the daily check failed, until a sync succeeds.
    check_problem = models.TextField(db_default="", default="")
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
