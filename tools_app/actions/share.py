"""Makes an inline tool a shared one of the same customer."""

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import action
from oktivo.core.errors import Conflict
from oktivo.core.stored import keep_unread, require_readable
from tools_app.actions.inline_migration import copy_as_shared
from tools_app.actions.links import add_links
from tools_app.actions.tools import list_taken_names, next_revision, retire, save_revisions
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


def _set_parent(tool: Tool, parent: Tool) -> None:
    tool.spec = tool.spec.model_copy(update={"parent_tool_id": parent.id})
    tool.fields, tool.parent_id = keep_unread(tool.fields, tool.spec.to_json()), parent.id
