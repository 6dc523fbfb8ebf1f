from django.db import models

from agents_app.models.agent import Agent
from oktivo.accounts.models import Row
from oktivo.connections.models import Connection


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
