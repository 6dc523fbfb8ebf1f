"""Which tools save which values, for the pages that offer rules about them."""

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from tools_app.models import Tool


def list_savers(tools: QuerySet[Tool]) -> dict[str, list[str]]:
    """For each saved value's name, the names of the tools that save it."""
    savers: dict[str, list[str]] = {}
    saving = tools.alias(text=Cast("fields", TextField())).filter(text__contains='"saveFields":{"')
    for tool in saving.order_by("name"):
        for name in tool.spec.save_fields:
            if tool.name not in savers.setdefault(name, []):
                savers[name].append(tool.name)
    return savers
