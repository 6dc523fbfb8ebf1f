from django.db import models

from agents_app.models import Agent
from oktivo.accounts.models import Row
from oktivo.storage import JsonTextField
from tools_app.models.tool import Revision


class Version(Row):
    """An agent as it was published. Neither it nor the revisions that it holds ever change."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    actor_label = models.CharField(max_length=254)
    # Those of the agent's own fields that a version freezes.
    fields = JsonTextField(default=dict)
    revisions = models.ManyToManyField(Revision, related_name="versions")
    tool_count = models.PositiveIntegerField()
    warnings = JsonTextField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="one_version")]
