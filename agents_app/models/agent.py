from functools import cached_property

from django.db import models
from django.utils import timezone

from oktivo.accounts.models import Customer, Owned, Row
from oktivo.connections.models import Connection
from oktivo.core.agent import AgentSpec
from oktivo.core.stored import STORED_AGENT
from oktivo.db.fields import StoredModelField


class Agent(Owned):
    customer = models.ForeignKey(Customer, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200)
    fields = StoredModelField(STORED_AGENT)
    model_connection = models.ForeignKey(
        Connection, models.SET_NULL, null=True, related_name="agents"
    )
    # Set when a member chose the `toolCallbackUrl`. The customer's secret then signs its requests.
    is_callback_set_by_member = models.BooleanField(default=False)
    # The published version that calls run, or None to run the live tools.
    live_version = models.PositiveIntegerField(null=True)
    updated_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> AgentSpec:
        return AgentSpec.model_validate(self.fields)

    @cached_property
    def bound_connections(self) -> dict[str, Connection]:
        """By slot. To load many agents', prefetch `bindings__connection`."""
        joined = Binding.unscoped.select_related("connection")
        models.prefetch_related_objects([self], models.Prefetch("bindings", joined))
        return {binding.slot: binding.connection for binding in self.bindings.all()}


class Binding(Row):
    """One entry of a live agent's `connections`, copied here to be joined and searched."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="bindings")
    slot = models.CharField(max_length=40)
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="bindings")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "slot"], name="one_binding")]

    def __str__(self) -> str:
        return f"{self.agent.name} (as {self.slot})"

    @property
    def customer_id(self) -> str:
        return self.agent.customer_id
