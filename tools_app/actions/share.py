"""Makes an inline tool a shared one of the same customer."""

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.connections.models import Connection
from oktivo.core.checks import list_warnings
from oktivo.core.errors import Conflict
from oktivo.core.ids import SHARED_TOOL, new_id
from oktivo.core.stored import keep_unread, require_readable
from tools_app.actions.links import add_links
from tools_app.actions.revisions import next_revision, save_revisions
from tools_app.actions.tools import list_taken_names, retire
from tools_app.models import Tool
from tools_app.selectors import get_tool
from tools_app.validation import require_changeable


@action
def share_tool(actor: Actor, *, tool_id: str) -> tuple[Tool, list[str]]:
    """Its agent is linked to the shared tool, and the inline one is deleted. Gives warnings too.

    The request isn't saved anew, so it keeps its signer, its approval and its passed test.
    """
    inline = get_tool(actor, tool_id, shared=False)
    require_changeable(actor, inline)
    actor.require_whole_customer()
    require_readable(inline.name, inline.fields)
    assert inline.agent
    shared = copy_as_shared([inline])
    if list_taken_names(shared, [shared.name]):
        raise Conflict(f"There is already a shared tool {shared.name}: rename this one first")
    shared.is_active, shared.user_id = inline.is_active, inline.user_id
    if inline.parent and inline.parent.is_shared:
        _set_parent(shared, inline.parent)
    if shared.connection and shared.connection.is_private:
        shared.connection.save()
    revisions = [next_revision(actor, shared, "created")]
    # Its children would otherwise be deleted with it.
    for child in inline.children.filter(deleted_at=None):
        _set_parent(child, shared)
        revisions.append(next_revision(actor, child, "updated", ["parentToolId"]))
    save_revisions(actor, revisions)
    retire(actor, [inline])
    warnings = add_links(actor, [(shared, inline.agent)])
    if inline.agent.live_version:
        warnings.append(f"{inline.agent.name} runs the inline tool until a new version is pinned")
    return shared, warnings


def copy_as_shared(originals: list[Tool]) -> Tool:
    """Neither it nor its private connection is saved yet."""
    first, connection = originals[0], originals[0].connection
    if connection and connection.is_private:
        # Each tool gets its own encrypted copy, so that changing one's secret leaves the other's.
        connection = Connection(
            id=new_id("con"),
            organization_id=connection.organization_id,
            is_private=True,
            origins=connection.origins,
            public_auth=connection.public_auth,
            sealed_auth=connection.sealed_auth,
            status=connection.status,
            revoked_at=connection.revoked_at,
            token_key=connection.token_key,
        )
    customer_ids = {tool.customer_id for tool in originals}
    secret_names = connection.public_auth.get("secretNames", ()) if connection else ()
    return Tool(
        id=new_id(SHARED_TOOL),
        is_approved=all(tool.is_approved for tool in originals),
        organization_id=first.organization_id,
        customer_id=first.customer_id if len(customer_ids) == 1 else None,
        is_saved_by_member=any(tool.is_saved_by_member for tool in originals),
        connection=connection,
        # Deleting one agent's inline tool must not take a shared one from all the others.
        fields={**first.fields, "parentToolId": None},
        name=first.name,
        kind=first.kind,
        warnings=list_warnings(first.spec, secret_names),
        verified_at=max(filter(None, (tool.verified_at for tool in originals)), default=None),
    )


def _set_parent(tool: Tool, parent: Tool) -> None:
    tool.spec = tool.spec.model_copy(update={"parent_tool_id": parent.id})
    tool.fields, tool.parent_id = keep_unread(tool.fields, tool.spec.to_json()), parent.id
