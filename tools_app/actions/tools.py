"""Every change to a tool. Each leaves a revision."""

from collections.abc import Collection, Iterable, Sequence

from django.utils import timezone

from logs_app.incidents import close_incidents
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action, describe_event, record, record_all
from oktivo.accounts.models import AuditEntry
from oktivo.core.api_model import ApiModel, without
from oktivo.core.checks import list_warnings, secrets_used_by
from oktivo.core.errors import Conflict, Invalid, NotFound
from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.ids import INLINE_TOOL, SHARED_TOOL, new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import split_url
from oktivo.core.spec import WRITE_METHODS, ToolSpec, method_of
from oktivo.core.stored import keep_unread
from tools_app.actions.links import check_room, close_tool, set_assignments, unlink_tool
from tools_app.actions.past_logs import mask_past_logs
from tools_app.actions.rename import follow_rename
from tools_app.credentials import (
    attach_connection,
    attached_connection,
    open_credential,
    own_auth,
)
from tools_app.history import changed_names, get_revision
from tools_app.models import Link, Revision, Tool
from tools_app.overrides import find_stand_ins
from tools_app.selectors import (
    can_change,
    get_tool,
    is_organization_wide,
    link_warnings,
    list_tools,
)
from tools_app.validation import ToolPlan, plan_tool, require_changeable, require_revision
from tools_app.versions import list_pinned_copies

NAME_TAKEN = "A tool with this name already exists"

_SEARCHED = fields_with(ToolSpec, FieldRole.SEARCHED)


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


def start_tool(actor: Actor, plan: ToolPlan) -> Tool:
    """An unsaved row that has only its id and its owners."""
    return Tool(
        id=new_id(INLINE_TOOL if plan.agent else SHARED_TOOL),
        organization_id=actor.organization_id,
        agent=plan.agent,
        user_id=actor.user_id,
        is_saved_by_member=bool(actor.customer_id),
    )


def apply_plan(tool: Tool, plan: ToolPlan, secret_names: Collection[str]) -> None:
    """Sets all that a plan decides but the connection, which may still have to be made."""
    spec = plan.spec
    tool.fields = keep_unread(tool.fields, spec.to_json())
    tool.spec, tool.customer_id = spec, plan.customer_id
    tool.name, tool.kind, tool.is_active = spec.tool_name, spec.kind, spec.is_active
    is_open = tool.is_open_to_all if plan.is_open_to_all is None else plan.is_open_to_all
    tool.is_open_to_all = is_open and plan.customer_id is None
    tool.parent_id, tool.mcp_server = spec.parent_tool_id, plan.server
    tool.is_approved = plan.is_approved
    tool.warnings = list_warnings(spec, secret_names)
    if plan.credential and spec.sends:
        tool.warnings += plan.credential.auth.warnings
    if plan.agent:
        tool.warnings += link_warnings(tool, plan.agent)


def save_plan(actor: Actor, tool: Tool, plan: ToolPlan, event: str) -> None:
    _check_names(tool, [plan.spec.tool_name])
    check_owner([tool], plan.customer_id)
    had = tool.connection.secret_names if tool.connection else set()
    fields_before = tool.fields
    save_revisions(actor, [revise(actor, tool, plan, event)])
    mask_past_logs(tool, fields_before)
    if lost := had - (tool.connection.secret_names if tool.connection else set()):
        check_secrets_unneeded(tool, lost)


def save_revisions(actor: Actor, revisions: Iterable[Revision | None]) -> None:
    """Saves revisions with their tools and audit rows, in a few statements for any number."""
    made = list(filter(None, revisions))
    write_revisions(made)
    tools = [revision.tool for revision in made]
    rerouted = [revision.tool.id for revision in made if "connectionSlot" in revision.changed]
    close_incidents([tool.id for tool in tools if tool.deleted_at or not tool.is_active] + rerouted)
    record_all(actor, [_describe(actor, revision) for revision in made])
    for revision in made:
        if "customerUID" in revision.changed and revision.customer_id:
            # The new owner's links no longer depend on an admin's links.
            revision.tool.links.update(is_self_service=False)
        if "openToAll" in revision.changed and not revision.is_open_to_all:
            close_tool(actor, revision.tool)


def write_revisions(revisions: Sequence[Revision]) -> None:
    """Inserts revisions, and inserts or updates their tools. The caller writes the audit rows."""
    # One statement may not touch a row twice.
    tools = {revision.tool.id: revision.tool for revision in revisions}
    Tool.unscoped.bulk_create(
        tools.values(),
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=[field.name for field in Tool._meta.concrete_fields if not field.primary_key],
    )
    Revision.unscoped.bulk_create(revisions)


def revise(actor: Actor, tool: Tool, plan: ToolPlan, event: str) -> Revision | None:
    """Applies the plan to the tool in memory. Only its own credential and its agents are saved."""
    spec = plan.spec
    credential_before = open_credential(tool)
    before, was_approved = _comparable(tool), tool.is_approved
    if plan.credential != credential_before or not (
        tool.fields and spec.sends_the_same_as(tool.spec) and spec.mock == tool.spec.mock
    ):
        tool.verified_at = None

    attach_connection(actor, tool, plan.connection, plan.credential)
    if tool.revision and tool.name != spec.tool_name:
        follow_rename(actor, tool, spec.tool_name)
    apply_plan(tool, plan, plan.credential.auth.secrets if plan.credential else ())

    changed = changed_names(before, _comparable(tool))
    if plan.credential != credential_before and "auth" not in changed:
        changed.append("auth")
    if not changed and event == "updated":
        # An admin's approval alone leaves the request signed as it was.
        return None if tool.is_approved == was_approved else next_revision(actor, tool, "approved")
    tool.is_saved_by_member = bool(actor.customer_id)
    return next_revision(actor, tool, event, changed if tool.revision else ())


def revise_switch(actor: Actor, tool: Tool, is_active: bool) -> Revision | None:
    if tool.is_active == is_active:
        return None
    tool.spec = tool.spec.model_copy(update={"is_active": is_active})
    tool.fields, tool.is_active = keep_unread(tool.fields, tool.spec.to_json()), is_active
    # A deleted tool may have lost its connection, which is not the same as needing none.
    last = get_revision(tool, tool.revision)
    switched = next_revision(actor, tool, "updated", ["isActive"])
    switched.connection_id, switched.auth = last.connection_id, last.auth
    return switched


def next_revision(actor: Actor, tool: Tool, event: str, changed: Collection[str] = ()) -> Revision:
    """Raises the tool's revision number, and returns the new revision. Neither is saved yet."""
    tool.revision += 1
    tool.updated_at = timezone.now()
    searched = " ".join(tool.fields[name] for name in _SEARCHED)
    tool.search_text = searched.casefold().replace("\0", " ")
    # A slot's revision says nothing of the credential that older versions send to that origin.
    base_url = "" if tool.spec.connection_slot else tool.fields["baseUrl"]
    revision = Revision(
        id=new_id("rev"),
        tool=tool,
        number=tool.revision,
        event=event,
        actor_label=actor.label,
        fields=tool.fields,
        customer_id=tool.customer_id,
        is_open_to_all=tool.is_open_to_all,
        is_saved_by_member=tool.is_saved_by_member,
        origin=split_url(base_url)[0] if base_url else "",
        changed=list(changed),
    )
    note_connection(actor, revision)
    return revision


def note_connection(actor: Actor, revision: Revision) -> None:
    """Copies to an unsaved revision what it keeps of its tool's connection."""
    tool = revision.tool
    is_attached = attached_connection(tool) is not None
    revision.connection_id = tool.connection_id
    revision.auth = {"connectionId": tool.connection_id} if is_attached else own_auth(tool)
    if tool.spec.connection_slot:
        revision.is_approved = tool.is_approved
    else:
        revision.is_approved = not actor.customer_id or is_organization_wide(tool.connection)


def check_owner(tools: Sequence[Tool], customer_id: str | None) -> None:
    """Checks that no agent would lose one of these tools to its new owner."""
    moved = [tool for tool in tools if customer_id not in (None, tool.customer_id)]
    others = Link.unscoped.filter(tool__in=moved).exclude(agent__customer_id=customer_id)
    if names := ", ".join(others.values_list("agent__name", flat=True).distinct()):
        raise Conflict.about("customerUID", f"Other customers' agents use this tool: {names}")


def _echoes_effect(tool: Tool, changes: JsonObject) -> bool:
    """Whether the effect is only the old one, sent back by a program that changed the method."""
    if changes.get("effect") != tool.spec.effect:
        return False
    was_read_back = "createdAt" in changes
    return was_read_back or (tool.spec.effect == "read" and method_of(changes) in WRITE_METHODS)


def _comparable(tool: Tool) -> JsonObject:
    reach = {"customerUID": tool.customer_id, "openToAll": tool.is_open_to_all}
    return {**tool.fields, **reach, "auth": tool.connection_id}


def check_secrets_unneeded(tool: Tool, secret_names: set[str]) -> None:
    """Checks that no call needs the named secrets that a save has just removed from the tool."""
    for name, user in [(tool.name, tool), *((p.label, p.tool) for p in list_pinned_copies(tool))]:
        if user.spec.connection_slot:
            continue
        kept = user.connection.secret_names if user.connection else set()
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
    taken, positions = set(namesakes.exclude(id=tool.id).values_list("name", flat=True)), []
    for position, name in enumerate(names):
        if name in taken:
            positions.append(position)
        taken.add(name)
    return positions


def _check_names(tool: Tool, names: Sequence[str]) -> None:
    if list_taken_names(tool, names):
        raise Conflict(NAME_TAKEN, {"toolName": [NAME_TAKEN]})


def _describe(actor: Actor, revision: Revision) -> AuditEntry:
    tool, event = revision.tool, f"tool.{revision.event}"
    details: JsonObject = {"revision": revision.number, "changed": revision.changed}
    if revision.origin and (revision.event == "created" or "baseUrl" in revision.changed):
        details["address"] = revision.origin
    if revision.event == "deleted":
        details["agentIds"] = revision.unlinked_agent_ids
    return describe_event(actor, event, tool.id, tool.name, tool.customer_id, details)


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
