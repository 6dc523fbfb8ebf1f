"""A test's result as a page shows it, with the reply's fields there to be picked."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from oktivo.core.expressions import Picker
from oktivo.core.importers.names import Names, snake_case
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text
from oktivo.core.spec import ToolSpec
from oktivo.core.truncation import cut_result, is_cut
from oktivo.web.pages.wizard.preview import show_request
from tools_app.drafts import ToolDraft
from tools_app.runtime import TrialReply

_MOST_FIELDS = 200
_ADVICE = {
    "invalid_arguments": "Nothing was sent. Change the test values, or the parameters' types.",
    "timeout": "The endpoint was too slow. Check the URL, or allow more time in the settings.",
    "connection_failed": "The endpoint couldn't be reached. Check the URL.",
    "missing_value": "Nothing was sent. Enter that value above, and test again.",
    "integration_unavailable": "A credential is missing or was refused. Check it under Auth.",
    "rule_not_met": "The reply came, but didn't meet a rule. Check the caller's values above.",
    "invalid_json_response": "A webhook must answer with JSON.",
    "invalid_function_response": "A function must answer with its tool_call_id and a result.",
    401: "The endpoint didn't accept the credential. Check it under Auth.",
    403: "The credential isn't allowed to do this. Check it under Auth.",
    404: "The endpoint found nothing there. Check the URL and the test values.",
    405: "The endpoint doesn't take this method. Check it under Endpoint.",
}


def present_result(result: TrialReply) -> JsonObject:
    status = (result["response"] or {}).get("status")
    advice = _ADVICE.get(result["error"] or "") or _ADVICE.get(status or 0, "")
    if result["outcome"] == "unknown":
        advice = "It was sent, and may have happened. Check the other system before you test again."
    request = result["request"] and show_request(**result["request"])
    return {**result, "request": request, "status": status, "advice": advice}


def offer_fields(spec: ToolSpec, result: TrialReply) -> JsonObject:
    """The reply's fields, and what the model would get with the ones that are picked now."""
    if not result["success"] or not result["response"]:
        return {"for_model": result["result"]}
    reply = result["response"]["body"]
    if is_partial := is_cut(reply):
        # Paths lead into the reply as it arrives, and not as the log wraps a long one.
        reply = reply["result"]
    reply = spec.traits.result_in(reply)
    picked, saved = set(spec.response_fields.values()), set(spec.save_fields.values())
    found = list(islice(_walk([reply], "", is_partial), _MOST_FIELDS + 1))
    fields = [
        {
            "path": path,
            "value": value[:120],
            "is_picked": path in picked,
            "is_saved": path in saved,
        }
        for path, value in found[:_MOST_FIELDS]
    ]
    for_model = {
        name: _preview(spec, path, reply, result, name)
        for name, path in spec.response_fields.items()
    }
    # XML has fields to pick, but with none picked the model gets its text.
    whole = reply if fields and not isinstance(result["result"], str) else result["result"]
    return {
        "fields": fields,
        "for_model": cut_result(for_model or whole),
        "is_partial": is_partial,
        "has_more_fields": len(found) > _MOST_FIELDS,
    }


def _preview(spec: ToolSpec, path: str, reply: Json, result: TrialReply, name: str) -> Json:
    picker, given = Picker(path, spec), result["result"]
    if not picker.needs_bindings:
        return picker.pick(reply)
    # Only the test itself had the call's values and the reply's headers.
    return given[name] if isinstance(given, dict) and name in given else "Test again to see this"


def toggle_field(draft: ToolDraft, field: str, path: str) -> None:
    """`field` is `responseFields` or `saveFields`."""
    fields = draft.values[field]
    kept = {name: each for name, each in fields.items() if each != path}
    if kept == fields:
        words = re.findall(r'"[^"]*"|\w+', path)
        name = snake_case(words[-1] if words else "", "value")
        if name in fields:
            name = Names(fields).claim(snake_case(" ".join(words[-2:]), "value"))
        kept[name] = path
    draft.fields[field] = kept
    shown, required = draft.values["responseFields"], draft.values["requiredFields"]
    draft.fields["requiredFields"] = [name for name in required if name in shown]


def _walk(values: list[Json], path: str, is_partial: bool) -> Iterator[tuple[str, str]]:
    """Each JMESPath, with a glimpse of its values. In a list, any item's field is offered."""
    by_key: dict[str, list[Json]] = {}
    for value in values:
        for key, item in value.items() if isinstance(value, dict) else ():
            by_key.setdefault(key, []).append(item)
    lists = [value for value in values if isinstance(value, list)]
    items = [item for each in lists for item in each if isinstance(item, dict)]
    if by_key:
        for key, found in by_key.items():
            step = key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) else json_text(key)
            yield from _walk(found, f"{path}.{step}" if path else step, is_partial)
    elif items:
        if path:
            size = f"List of {'at least ' if is_partial else ''}{len(lists[0]):,}"
            yield path, "A list in each" if values[1:] else size
        yield from _walk(items, f"{path}[*]", is_partial)
    elif path:
        with suppress(ValueError):
            Picker(path)
            shown = ", ".join(as_text(value) for value in values[:3])
            yield path, f"{shown}, …" if values[3:] else shown
