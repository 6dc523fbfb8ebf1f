from django.db import models

from oktivo.core.stored import STORED_TOOL
from oktivo.db.fields import StoredModelField
from tools_app.models.tool import Tool


class Baseline(models.Model):
    """A tool as its MCP server or OpenAPI document last offered it.

    Where the tool differs from this, someone has edited it here, and a sync keeps that.
    """

    tool = models.OneToOneField(Tool, models.CASCADE, primary_key=True, related_name="baseline")
    fields = StoredModelField(STORED_TOOL)
    # The OpenAPI document's title. Empty for an MCP server's tool.
    title = models.TextField(default="")
    is_offered = models.BooleanField(default=True)
    # The tool's revision by which a sync switched it off.
    switched_off_in = models.PositiveIntegerField(null=True)

    unscoped = models.Manager["Baseline"]()

    def __str__(self) -> str:
        return self.tool_id
