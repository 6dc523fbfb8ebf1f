"""Applies a plan to a tool, and saves the revision that this leaves. Callers check permission."""

from collections.abc import Collection, Iterable, Sequence

from django.utils import timezone

from logs_app.incidents import close_incidents
from oktivo.accounts.access import Actor
from oktivo.accounts.audit import describe_event, record_all
from oktivo.accounts.models import AuditEntry
from oktivo.core.checks import list_warnings
from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.ids import INLINE_TOOL, SHARED_TOOL, new_id
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.origins import split_url
from oktivo.core.spec import ToolSpec
from oktivo.core.stored import keep_unread
from tools_app.actions.links import close_tool
from tools_app.actions.rename import follow_rename
from tools_app.credentials import attach_connection, attached_connection, open_credential, own_auth
from tools_app.history import changed_names, get_revision
from tools_app.models import Revision, Tool
from tools_app.selectors import is_organization_wide, link_warnings
from tools_app.validation import ToolPlan

_SEARCHED = fields_with(ToolSpec, FieldRole.SEARCHED)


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


def save_revisions(actor: Actor, revisions: Iterable[Revision | None]) -> None:
    """Saves revisions with their tools and audit rows, in a few statements for any number."""
    made = list(filter(None, revisions))
    write_revisions(made)
    tools = [revision.tool for revision in made]
    rerouted = [revision.tool.id for revision in made if "connectionSlot" in revision.changed]
    stopped = [tool.id for tool in tools if tool.deleted_at or not tool.is_active]
    if stopped or rerouted:
        close_incidents(stopped + rerouted)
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


def _comparable(tool: Tool) -> JsonObject:
    reach = {"customerUID": tool.customer_id, "openToAll": tool.is_open_to_all}
    return {**tool.fields, **reach, "auth": tool.connection_id}


def _describe(actor: Actor, revision: Revision) -> AuditEntry:
    tool, event = revision.tool, f"tool.{revision.event}"
    details: JsonObject = {"revision": revision.number, "changed": revision.changed}
    if revision.origin and (revision.event == "created" or "baseUrl" in revision.changed):
        details["address"] = revision.origin
    if revision.event == "deleted":
        details["agentIds"] = revision.unlinked_agent_ids
    return describe_event(actor, event, tool.id, tool.name, tool.customer_id, details)
