"""Undoing an edit or a delete. A restore is a save like any other, so it can be undone too."""

from dataclasses import replace

from django.db import transaction

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor, Feature
from oktivo.accounts.audit import action
from oktivo.connections.actions import list_replaced_secrets, save_private_connection
from oktivo.connections.models import Connection
from oktivo.core.checks import secrets_used_by
from oktivo.core.errors import Conflict, Forbidden, Refusal
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.core.stored import require_readable
from tools_app.access import may_have
from tools_app.actions.links import add_links, check_room, count_tools
from tools_app.actions.tools import save_plan
from tools_app.history import get_revision
from tools_app.models import Revision, Tool
from tools_app.selectors import get_tool, list_tools
from tools_app.validation import (
    ToolPlan,
    plan_with_connection,
    require_changeable,
    require_revision,
)


@action
def restore_tool(
    actor: Actor, *, tool_id: str, revision: int | None = None, expected_revision: int | None = None
) -> tuple[Tool, list[str]]:
    """Goes back to `revision` or, given none, undoes the delete or else the last edit.

    Returns the tool, and warnings about what couldn't be restored.
    """
    tool = get_tool(actor, tool_id, deleted_too=True)
    require_changeable(actor, tool)
    require_revision(tool, expected_revision)
    if revision is None:
        revision = tool.revision if tool.deleted_at else tool.revision - 1
        if not revision:
            raise Conflict("This tool has never been changed, so there is nothing to undo")
    deleted_at = tool.deleted_at
    warnings = _restore(actor, tool, get_revision(tool, revision))
    parents = [tool] if deleted_at else []
    while parents:
        children = list_tools(actor, deleted_too=True).filter(deleted_at=deleted_at)
        family, parents = list(children.filter(parent__in=parents).order_by("id")), []
        for child in family:
            try:
                with transaction.atomic():
                    warnings += _restore(actor, child, get_revision(child, child.revision))
                parents.append(child)
            except Refusal as refusal:
                warnings.append(f"Its child {child.name} stays deleted: {refusal.message}")
    return tool, warnings


def _restore(actor: Actor, tool: Tool, revision: Revision) -> list[str]:
    plan, warnings = _plan(actor, tool, revision)
    was_deleted, tool.deleted_at = tool.deleted_at, None
    save_plan(actor, tool, plan, "restored")
    if was_deleted and plan.agent:
        check_room(plan.agent)
    elif was_deleted:
        warnings += _relink(actor, tool)
    return warnings


def _plan(actor: Actor, tool: Tool, revision: Revision) -> tuple[ToolPlan, list[str]]:
    if actor.customer_id not in (None, revision.customer_id):
        raise Forbidden("Only an org admin can restore a revision from before this tool was yours")
    require_readable(f"Revision {revision.number}", revision.fields)
    fields: JsonObject = {**revision.fields, "customerUID": revision.customer_id}
    fields["openToAll"] = revision.is_open_to_all
    warnings = []
    parent = Tool.unscoped.filter(id=fields["parentToolId"], deleted_at=None)
    if fields["parentToolId"] and not parent.exists():
        fields["parentToolId"] = None
        warnings.append(f"{tool.name} has no parent now, since that has been deleted")

    connection = None
    if revision.connection_id:
        kept = Connection.unscoped.filter(id=revision.connection_id).first()
        connection = revision.choose_connection((kept, tool.connection), revision.customer_id)
    plan = plan_with_connection(actor, fields, tool, connection)
    # An MCP tool uses its server's current connection, whichever the revision had.
    if connection and not plan.server:
        warnings += _restore_secret(actor, revision, connection, secrets_used_by(plan.spec))
        return replace(plan, credential=connection.open()), warnings
    if plan.server or not revision.connection_id:
        return plan, warnings
    problem = f"The connection that {tool.name} used has been deleted, or no longer fits it"
    if not tool.deleted_at:
        raise Conflict(f"{problem}. Edit the tool instead, and enter its credential again")
    # Restore it switched off. Refusing would lose it, and it has no credential to send with.
    off = replace(plan, spec=plan.spec.model_copy(update={"is_active": False}))
    return off, [*warnings, f"{problem}. It is switched off: give it a credential first"]


def _restore_secret(
    actor: Actor, revision: Revision, connection: Connection, needed: frozenset[str]
) -> list[str]:
    """Puts back the secret that the revision had, or else warns that the present one stays."""
    then = revision.created_at
    since = list_replaced_secrets().filter(connection=connection, created_at__gt=then)
    if not connection.is_private:
        # Other tools use this connection too, so one tool's restore doesn't change it.
        stays = f"{connection.name} keeps its new secret: undo that under Integrations"
        return [stays] if since.exists() else []
    if connection.id == revision.connection_id:
        if connection.updated_at <= then:
            return []
        if replaced := since.filter(saved_at__lte=then).first():
            # A value that has been made a secret since is missing from the older credential.
            old, present = replaced.open(), connection.open().auth.secrets
            secrets = {name: present[name] for name in needed & present.keys()} | old.auth.secrets
            auth = old.auth.model_copy(update={"secrets": secrets})
            save_private_connection(actor, connection, replace(old, auth=auth))
            return []
    return ["It keeps its present secret: a replaced one can be brought back for only a day"]


def _relink(actor: Actor, tool: Tool) -> list[str]:
    deletion = tool.revisions.filter(event="deleted").latest("number")
    agents = list(list_agents(actor).filter(id__in=deletion.unlinked_agent_ids).order_by("id"))
    counts, links, warnings = count_tools([agent.id for agent in agents]), [], []
    own_doing = set(deletion.self_service_agent_ids)
    given_to = {agent.customer_id for agent in agents if agent.id not in own_doing}
    for agent in agents:
        if Feature.DYNAMIC_TOOLS not in agent.customer.active_features:
            reason = f"the feature {Feature.DYNAMIC_TOOLS} is off for it"
        elif not may_have(agent, tool.customer_id):
            reason = "it belongs to another customer"
        elif not (tool.customer_id or tool.is_open_to_all or agent.customer_id in given_to):
            reason = "no admin gave it to that agent's customer"
        elif counts[agent.id] >= MAX_TOOLS_PER_AGENT:
            reason = "it has as many tools as an agent can"
        else:
            links.append((tool, agent))
            continue
        warnings.append(f"{agent.name} doesn't get {tool.name} back: {reason}")
    warnings += add_links(actor, links)
    if tool.customer_id is None:
        tool.links.filter(agent_id__in=own_doing).update(is_self_service=True)
    return warnings
