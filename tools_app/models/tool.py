from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from django.db import models
from django.utils import timezone

from agents_app.models import Agent
from oktivo.accounts.models import Customer, Owned, Row
from oktivo.connections.models import Connection
from oktivo.core.kinds import traits_of
from oktivo.core.spec import ToolSpec
from oktivo.core.stored import STORED_TOOL
from oktivo.db.fields import JsonTextField, StoredModelField
from tools_app.models.mcp_server import McpServer


class Tool(Owned):
    """Inline when it has an agent, and shared otherwise."""

    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="inline_tools")
    # None for a shared tool that is organization-wide.
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, related_name="+")
    # Whether every customer may have an organization-wide tool, with no admin linking it.
    is_open_to_all = models.BooleanField(default=False)
    # Set when a customer's member or key saved it last. Their secret then signs its requests.
    is_saved_by_member = models.BooleanField(default=False)
    # Whether an admin saved this request. Only then may an organization's connection fill its slot.
    is_approved = models.BooleanField(db_default=False, default=False)
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="tools")
    # The `ToolSpec`. The six columns after it are copies, to filter and constrain by.
    fields = StoredModelField(STORED_TOOL)
    name = models.CharField(max_length=64)
    kind = models.CharField(max_length=10)
    is_active = models.BooleanField(default=True)
    # What the list is searched by, case-folded. Scanning `fields` costs ten times as much.
    search_text = models.TextField()
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    mcp_server = models.ForeignKey(McpServer, models.SET_NULL, null=True, related_name="tools")
    warnings = JsonTextField(default=list)
    revision = models.PositiveIntegerField(default=0)
    user_id = models.CharField(max_length=40, null=True)
    verified_at = models.DateTimeField(null=True)
    updated_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            # Answers the list's queries without reading the rows, which are large.
            models.Index(
                fields=["organization", "deleted_at", "name", "id", "parent"], name="tools_in_order"
            ),
            # Finds the shared tools without reading the inline ones.
            models.Index(
                fields=["organization", "deleted_at", "agent", "name"], name="tools_by_agent"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "name"],
                condition=models.Q(deleted_at=None, agent__isnull=False),
                name="one_inline_tool_per_name",
            ),
            models.UniqueConstraint(
                fields=["organization", "name"],
                condition=models.Q(deleted_at=None, agent=None),
                name="one_shared_tool_per_name",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec.model_validate(self.fields)

    @property
    def is_shared(self) -> bool:
        return self.agent_id is None

    @property
    def signed_with(self) -> Literal["organization", "customer"] | None:
        if not traits_of(self.kind).is_signed:
            return None
        return "customer" if self.is_saved_by_member else "organization"


class Link(Row):
    """Gives an agent a shared tool."""

    tool = models.ForeignKey(Tool, models.CASCADE, related_name="links")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="links")
    # Made by a member, of an organization-wide tool. It gives their customer no right to the tool.
    is_self_service = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "agent"], name="one_link")]


class Revision(Row):
    """A tool as one save left it."""

    tool = models.ForeignKey(Tool, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    # created, updated, approved, deleted or restored
    event = models.CharField(max_length=10)
    actor_label = models.CharField(max_length=254)
    fields = StoredModelField(STORED_TOOL)
    customer_id = models.CharField(max_length=40, null=True)
    is_open_to_all = models.BooleanField(default=False)
    is_saved_by_member = models.BooleanField(default=False)
    connection_id = models.CharField(max_length=40, null=True)
    # What may be shown of the credential: the tool's own `auth`, or a `connectionId`.
    auth = JsonTextField(default=dict)
    # The origin of the tool's base URL, or empty without one or with a slot.
    origin = models.TextField()
    # Whether an admin approved the request, as an organization-wide connection requires.
    is_approved = models.BooleanField()
    # For a delete, the agents that lost the tool, and those whose links were self-service.
    unlinked_agent_ids = JsonTextField(default=list)
    self_service_agent_ids = JsonTextField(default=list)
    # The names of what this save changed, `auth` among them.
    changed = JsonTextField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "number"], name="one_revision")]

    def choose_connection(
        self, candidates: Iterable[Connection | None], customer_id: str | None
    ) -> Connection | None:
        """The first connection that this customer may use and that fits this revision's origin."""
        for connection in filter(None, candidates):
            if connection.reaches(self.origin) and connection.serves(customer_id):
                return connection
        return None
