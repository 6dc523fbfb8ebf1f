"""Deleted tools, and the published versions that still hold them."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import QuerySet

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from tools_app.models import Revision, Tool, Version
from tools_app.selectors import list_tools


def list_deleted_tools(actor: Actor) -> QuerySet[Tool]:
    """Latest first.

    Tools that were deleted with their agent are left out: they can't be restored.
    """
    tools = list_tools(actor, deleted_too=True).exclude(deleted_at=None)
    return (
        tools.filter(agent__deleted_at=None).select_related("agent").order_by("-deleted_at", "id")
    )


def find_deleters(tools: Sequence[Tool]) -> dict[str, str]:
    """Who last deleted each tool, by the tool's id."""
    deletions = Revision.unscoped.filter(tool__in=tools, event="deleted").order_by("number")
    return dict(deletions.values_list("tool_id", "actor_label"))


def find_holders(actor: Actor, tools: Sequence[Tool]) -> dict[str, dict[str, bool]]:
    """By tool id, the names of the agents that have published it, and whether that is pinned."""
    versions = Version.unscoped.filter(revisions__tool__in=tools, agent__in=list_agents(actor))
    rows = versions.values_list("revisions__tool", "agent__name", "number", "agent__live_version")
    holders: dict[str, dict[str, bool]] = defaultdict(dict)
    for tool_id, name, number, pinned in rows.order_by("agent__name"):
        holders[tool_id][name] = holders[tool_id].get(name) or number == pinned
    return holders
