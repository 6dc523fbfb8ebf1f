"""Every change to a tool. Each leaves a revision."""

from collections.abc import Collection, Sequence

from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, record
from oktivo.core.api_model import ApiModel, without
from oktivo.core.checks import secrets_used_by
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import WRITE_METHODS, method_of
from tools_app.actions.links import check_room, set_assignments, unlink_tool
from tools_app.actions.past_values import hide_past_values
from tools_app.actions.revisions import (
    next_revision,
    revise,
    revise_switch,
    save_revisions,
    start_tool,
)
from tools_app.credentials import secret_names_of
from tools_app.models import Link, Tool
from tools_app.overrides import find_stand_ins
from tools_app.selectors import can_change, get_tool, list_tools
from tools_app.validation import ToolPlan, plan_tool, require_changeable, require_revision
from tools_app.versions import list_pinned_copies

NAME_TAKEN = "A tool with this name already exists"


class _Switch(ApiModel):
    is_active: bool
    revision: int | None = None


@action
def create_tool(actor: Actor, *, fields: JsonObject, agent_ids: Collection[str] = ()) -> Tool:
    """Inline when `fields` has an `agentId`. A shared tool is linked to `agent_ids`."""
    plan = plan_tool(actor, fields)
    [tool] = save_new_tools(actor, [plan])
    if plan.agent:
        check_room(plan.agent)
    if agent_ids:
        set_assignments(actor, tool_id=tool.id, agent_ids=agent_ids)
    return tool


@action
def update_tool(
    actor: Actor, *, tool_id: str, changes: JsonObject, is_effect_confirmed: bool = False
) -> Tool:
    """Of a deleted tool, only `isActive` can be changed.

    `is_effect_confirmed` says that a person chose the effect for the method in `changes`.
    """
    tool = get_tool(actor, tool_id, deleted_too=True)
    if changes.keys() - {"revision"} == {"isActive"}:
        sent = _Switch.parse(changes)
        return switch_tool(actor, tool_id=tool.id, is_active=sent.is_active, revision=sent.revision)
    if tool.deleted_at:
        raise NotFound("Tool not found")
    if not is_effect_confirmed and _echoes_effect(tool, changes):
        changes = without(changes, frozenset({"effect"}))
    save_plan(actor, tool, plan_tool(actor, changes, tool), "updated")
    return tool


@action
def switch_tool(
    actor: Actor, *, tool_id: str, is_active: bool, revision: int | None = None
) -> Tool:
    """Switches a tool off or on, in published versions too, where a deleted one still runs.

    Nothing else is checked, so a tool that could no longer be saved can still be stopped.
    """
    tool = get_tool(actor, tool_id, deleted_too=True)
    require_changeable(actor, tool)
    require_revision(tool, revision)
    save_revisions(actor, [revise_switch(actor, tool, is_active)])
    return tool


@action
def stop_with_stand_in(actor: Actor, *, tool_id: str) -> Tool:
    """The shared tool is only unlinked, so other agents keep it."""
    tool = switch_tool(actor, tool_id=tool_id, is_active=False)
    if not tool.agent:
        raise Invalid("This is a shared tool: switch it off, or unlink it")
    if shared := find_stand_ins([tool]).get(tool.id):
        if tool.agent.live_version:
            raise Conflict(f"The pinned version runs the shared {tool.name}. Pin one without it")
        unlink_tool(actor, agent_id=tool.agent.id, tool_id=shared.id)
    return tool


@action
def delete_tool(actor: Actor, *, tool_id: str) -> None:
    tool = get_tool(actor, tool_id)
    require_changeable(actor, tool)
    retire(actor, [tool])


@action
def mark_verified(actor: Actor, *, tool_id: str, revision: int) -> None:
    """Notes a passed test, unless the tool has been edited since the revision that was tested."""
    tool = get_tool(actor, tool_id, deleted_too=True)
    if tool.revision == revision:
        tool.verified_at = timezone.now()
        tool.save(update_fields=["verified_at"])
        record(actor, "tool.verified", tool.id, tool.name, customer_id=tool.customer_id)


def retire(actor: Actor, tools: list[Tool]) -> None:
    """Deletes tools and their descendants, inside an action that has checked permission."""
    # All get the same time, by which a restore finds the children deleted with a parent.
    now = timezone.now()
    while tools:
        links = Link.unscoped.filter(tool__in=tools)
        deletions = {tool.id: next_revision(actor, tool, "deleted") for tool in tools}
        for link in links:
            deletions[link.tool_id].unlinked_agent_ids.append(link.agent_id)
            if link.is_self_service:
                deletions[link.tool_id].self_service_agent_ids.append(link.agent_id)
        links.delete()
        for tool in tools:
            tool.deleted_at = now
        save_revisions(actor, deletions.values())
        # A child that has since been shared is no longer a member's to delete.
        children = list_tools(actor).filter(parent__in=tools)
        tools = [child for child in children if can_change(actor, child)]


def save_new_tools(actor: Actor, plans: Sequence[ToolPlan]) -> list[Tool]:
    """Saves new tools, which must be all one agent's or all shared."""
    if not plans:
        return []
    tools = [start_tool(actor, plan) for plan in plans]
    _check_names(tools[0], [plan.spec.tool_name for plan in plans])
    pairs = zip(tools, plans, strict=True)
    save_revisions(actor, [revise(actor, tool, plan, "created") for tool, plan in pairs])
    return tools


def save_plan(actor: Actor, tool: Tool, plan: ToolPlan, event: str) -> None:
    _check_names(tool, [plan.spec.tool_name])
    check_owner([tool], plan.customer_id)
    had = secret_names_of(tool)
    fields_before = tool.fields
    save_revisions(actor, [revise(actor, tool, plan, event)])
    hide_past_values(tool, fields_before)
    if lost := had - secret_names_of(tool):
        check_secrets_unneeded(tool, lost)


def check_owner(tools: Sequence[Tool], customer_id: str | None) -> None:
    """Checks that no agent would lose one of these tools to its new owner."""
    moved = [tool for tool in tools if customer_id not in (None, tool.customer_id)]
    if not moved:
        return
    others = Link.unscoped.filter(tool__in=moved).exclude(agent__customer_id=customer_id)
    if names := ", ".join(others.values_list("agent__name", flat=True).distinct()):
        raise Conflict.about("customerUID", f"Other customers' agents use this tool: {names}")


def check_secrets_unneeded(tool: Tool, secret_names: set[str]) -> None:
    """Checks that no call needs the named secrets that a save has just removed from the tool."""
    for name, user in [(tool.name, tool), *((p.label, p.tool) for p in list_pinned_copies(tool))]:
        if user.spec.connection_slot:
            continue
        kept = secret_names_of(user)
        if needed := (secret_names - kept) & secrets_used_by(user.spec):
            raise Conflict.about("auth.secrets", f"{min(needed)} is still needed by {name}")


def list_taken_names(tool: Tool, names: Sequence[str]) -> list[int]:
    """The positions of the names that repeat, or that another tool beside this one has.

    The tools beside an inline tool are its agent's. Those beside a shared one are the shared ones.
    """
    namesakes = Tool.unscoped.filter(
        organization_id=tool.organization_id,
        agent_id=tool.agent_id,
        name__in=names,
        deleted_at=None,
    )
    taken = {name for tool_id, name in namesakes.values_list("id", "name") if tool_id != tool.id}
    positions = []
    for position, name in enumerate(names):
        if name in taken:
            positions.append(position)
        taken.add(name)
    return positions


def _check_names(tool: Tool, names: Sequence[str]) -> None:
    if list_taken_names(tool, names):
        raise Conflict(NAME_TAKEN, {"toolName": [NAME_TAKEN]})


def _echoes_effect(tool: Tool, changes: JsonObject) -> bool:
    """Whether the effect is only the old one, sent back by a program that changed the method."""
    if changes.get("effect") != tool.spec.effect:
        return False
    was_read_back = "createdAt" in changes
    return was_read_back or (tool.spec.effect == "read" and method_of(changes) in WRITE_METHODS)
