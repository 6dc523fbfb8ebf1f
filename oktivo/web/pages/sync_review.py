"""A sync's changes, as `sync/review.html` shows them."""

from dataclasses import replace

from oktivo.core.field_roles import label_of
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from oktivo.web.pages.diffs import Diff, diff_change
from tools_app.history import Change
from tools_app.sync.changes import OfferChange, Sync

# Where this page's word differs from the field's own label.
_FIELD_LABELS = {
    "inputSchema": "Parameters",
    "fixedParams": "Fixed values",
    "bodyTemplate": "Body",
    "sendNull": "Send null for",
    "mcp": "Names on the server",
}


def present_sync(sync: Sync) -> JsonObject | None:
    changes = [_show_change(change) for change in sync.changes]
    return {"sync_id": sync.sync_id, "changes": changes} if changes else None


def _show_change(change: OfferChange) -> JsonObject:
    tools = [
        {
            "name": update.tool_name,
            "goes_off": any(c.field == "isActive" and not c.after for c in update.changes),
            "comes_back": any(c.field == "isActive" and c.after for c in update.changes),
            "parameters": _summarize_parameters(update.changes),
            "kept": [_label(field) for field in update.kept],
            "diffs": _show_diffs([each for each in update.changes if each.field != "isActive"]),
        }
        for update in change.tools
    ]
    return {"offer": change, "tools": tools, "diffs": _show_diffs(change.fields)}


def _show_diffs(changes: list[Change]) -> list[Diff]:
    # Never cut: the model will read whatever a person accepts here.
    diffs = (
        replace(diff_change(each, is_whole=True), label=_label(each.field)) for each in changes
    )
    return [diff for diff in diffs if diff.lines]


def _summarize_parameters(changes: list[Change]) -> list[tuple[str, list[str]]]:
    """What the schema's diff says, for someone who doesn't read JSON."""
    change = next((each for each in changes if each.field == "parameterSchema"), None)
    if change is None:
        return []
    old, new = change.before["properties"], change.after["properties"]
    was_needed, is_needed = change.before["required"], change.after["required"]
    groups = {
        "New parameters": [name for name in new if name not in old],
        "Changed parameters": [name for name in new if old.get(name, new[name]) != new[name]],
        "Dropped parameters": [name for name in old if name not in new],
        "Now required": [name for name in is_needed if name not in was_needed],
        "Now optional": [name for name in was_needed if name in new and name not in is_needed],
    }
    return [(label, names) for label, names in groups.items() if names]


def _label(field: str) -> str:
    return _FIELD_LABELS.get(field) or label_of(field, ToolSpec)
