from datetime import timedelta
from functools import cached_property

from django.db import models
from django.utils import timezone

from agents_app.models.agent import Agent
from oktivo.accounts.models import Row
from oktivo.connections.encryption import SealedField, decrypt
from oktivo.core.jsonvalue import JsonObject

# The commands that every runner understands, under whatever name.
CONTROLS = ("pause", "resume", "stop")

# A runner doesn't report while it waits for the model.
_GRACE = timedelta(minutes=2)


class Runner(Row):
    """A program that drives an agent in a loop, as it last described itself."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="runners")
    name = models.CharField(max_length=200)
    sealed_report = SealedField()
    sealed_memory = SealedField()
    # The pending command, which the runner gets with its next report.
    command = models.CharField(max_length=200, default="")
    reported_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_runner_a_name")]

    @cached_property
    def report(self) -> JsonObject:
        """`state`, `summary`, `status`, `displayName`, `commands` and `pollInterval`."""
        report: JsonObject = decrypt(self.sealed_report)
        return report

    @property
    def title(self) -> str:
        return str(self.report["displayName"] or self.name)

    @property
    def status(self) -> str:
        """The reported status, or `offline` for a runner that has fallen silent without ending."""
        status: str = self.report["status"]
        due = self.reported_at + timedelta(seconds=2 * self.report["pollInterval"]) + _GRACE
        return "offline" if status in ("running", "paused") and due < timezone.now() else status
