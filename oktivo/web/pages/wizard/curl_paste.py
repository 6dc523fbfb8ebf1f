"""A pasted cURL command replaces a draft's request, and leaves the rest of it alone."""

import re

from oktivo.core.field_roles import FieldRole, fields_with
from oktivo.core.importers import CurlImport
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.spec import ToolSpec
from tools_app.drafts import ToolDraft

# Fields that a cURL command doesn't set, but that describe the request that it replaces.
_OF_THE_OLD_REQUEST = (*fields_with(ToolSpec, FieldRole.RESET_BY_PASTE), "connectionId")
# How docs write the place where a key goes: $API_KEY, <token>, YOUR_KEY.
_STAND_IN = re.compile(r"\$[A-Z_][A-Z0-9_]*|<.*>|\$?\{.*\}|(?i:your)[_ -].*")


def take_command(draft: ToolDraft, imported: CurlImport) -> None:
    suggested = {name: imported.tool[name] for name in ("toolName", "toolDescription")}
    kept = {name: each for name, each in draft.fields.items() if name not in _OF_THE_OLD_REQUEST}
    typed = {
        name: kept[name]
        for name in suggested
        if kept.get(name) and kept[name] != draft.suggested.get(name)
    }
    if imported.tool["method"] == "GET":
        if kept.setdefault("effect", "read") == "read":
            draft.effect_method = "GET"
    elif kept.get("effect") == "read":
        del kept["effect"]
    auth = _drop_stand_ins(imported.tool["auth"])
    draft.fields = {**kept, **imported.tool, **typed, "kind": "request", "auth": auth}
    draft.suggested, draft.unread, draft.entered_secrets = suggested, {}, {}
    draft.notes, draft.renames = list(imported.warnings), {}
    if auth != imported.tool["auth"]:
        draft.notes.append("The command's key is only an example. Enter yours under Auth")


def _drop_stand_ins(auth: JsonObject) -> JsonObject:
    return {
        name: _drop_stand_ins(value) if isinstance(value, dict) else value
        for name, value in auth.items()
        if not (isinstance(value, str) and _STAND_IN.fullmatch(value))
    }
