"""Accepts a sync. Its tools change through the same saves as any other tool."""

from collections.abc import Callable

from oktivo.accounts.access import Actor
from oktivo.accounts.audit import bulk_action
from oktivo.core.errors import Conflict, Invalid
from oktivo.db.pacing import paced, postpone_long_collections
from tools_app.actions.revisions import revise, revise_switch, save_revisions
from tools_app.models import Baseline, Revision, Tool
from tools_app.sync.changes import Review, Sync, ToolSync
from tools_app.validation import plan_tool

_OVERTAKEN = "These are no longer the latest changes. Sync again, and review them"


@postpone_long_collections()
def accept_review(
    actor: Actor,
    *,
    sync_id: str,
    read_review: Callable[[], Review | None],
    read_stamps: Callable[[], object],
    finish: Callable[[Sync], None] | None = None,
) -> Sync:
    """Applies what a sync showed, or nothing if `read_stamps` tells of a save meanwhile.

    The tools are checked and revised before the transaction. `finish` runs inside it, and must not
    read them.
    """
    stamps, review = read_stamps(), read_review()
    if review is None or review.sync.sync_id != sync_id:
        raise Conflict(_OVERTAKEN)
    revisions = [_revise(actor, each) for each in paced(review.tools) if each.update.changes]

    @bulk_action(unread=[Tool, Revision, Baseline])
    def save(actor: Actor) -> None:
        if read_stamps() != stamps:
            raise Conflict(_OVERTAKEN)
        save_revisions(actor, revisions)
        Baseline.unscoped.bulk_create(
            [each.baseline for each in review.tools],
            update_conflicts=True,
            unique_fields=["tool"],
            update_fields=["fields", "title", "is_offered", "switched_off_in"],
        )
        if finish:
            finish(review.sync)

    save(actor)
    return review.sync


def _revise(actor: Actor, sync: ToolSync) -> Revision | None:
    tool, changes = sync.tool, {change.field: change.after for change in sync.update.changes}
    if changes.keys() == {"isActive"}:
        return revise_switch(actor, tool, changes["isActive"])
    # Left out, these two would follow a new method, which the review didn't show.
    changes = {"effect": tool.spec.effect, "bodyType": tool.spec.body_type, **changes}
    try:
        return revise(actor, tool, plan_tool(actor, changes, tool), "updated")
    except Invalid as refusal:
        raise Invalid(f"{tool.name} can't follow: {refusal.message}") from None
