from django.db import models

from agents_app.models import Agent
from oktivo.accounts.models import Row
from oktivo.core.stored import STORED_AGENT
from oktivo.db.fields import JsonTextField, StoredModelField
from tools_app.models.tool import Revision, Tool


class Version(Row):
    """An agent as it was published. Its fields and the revisions that it holds never change."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    actor_label = models.CharField(max_length=254)
    # Those of the agent's own fields that a version freezes. The rest read as their defaults.
    fields = StoredModelField(STORED_AGENT)
    revisions = models.ManyToManyField(Revision, related_name="versions")
    is_published_by_member = models.BooleanField(default=False)
    # The version's tools that an admin has since taken from the agent's customer.
    withdrawn_tools = models.ManyToManyField(Tool, related_name="+")
    tool_count = models.PositiveIntegerField()
    warnings = JsonTextField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="one_version")]
