"""A renamed parameter takes its placeholders, its settings and its test value with it.

Each autosave notes the rename. It is followed once the typing is over, and the name is valid.
"""

from django.http import QueryDict

from oktivo.core.caller import CALLER_NUMBER
from oktivo.core.jsonvalue import JsonObject, json_text, parse_json
from oktivo.core.placeholders import rename_placeholders
from oktivo.core.schema import PARAMETER_NAME
from oktivo.core.spec import EXPRESSION_FIELDS, TEMPLATE_FIELDS
from oktivo.web.pages.wizard.parameters import builder, list_paths, parameters_of, trace_rows
from tools_app.drafts import ToolDraft


def note_renames(draft: ToolDraft, before: JsonObject, data: QueryDict) -> None:
    """`before` is the draft's values before it took the parameters in `data`."""
    if "parameterSchema" in draft.unread:
        return
    page, now = data.get("page", ""), parameters_of(draft.values)
    paths = set(list_paths(draft.values))
    # A page's last autosave can arrive after the reload that followed its earlier ones.
    if not page or page != draft.renaming_page:
        draft.renaming_page, draft.followed_renames = page, {}
    if draft.edits_raw_schema:
        renames = _chain(draft.renames, _find_rename(parameters_of(before), now))
    else:
        rows = builder(draft).field.widget.value_from_datadict(data, {}, "parameterSchema")
        renames = {
            draft.followed_renames.get(was, was): new for was, new in trace_rows(rows) if was
        }
    draft.renames = {old: new for old, new in renames.items() if old != new and new in paths}


def follow_renames(draft: ToolDraft) -> None:
    new_names = draft.renames.values()
    roots = (path.partition(".")[0] for path in new_names)
    if "parameterSchema" in draft.unread or not all(map(PARAMETER_NAME.fullmatch, roots)):
        return
    # A parameter that was added under the old name keeps that name's placeholders.
    added = set(list_paths(draft.values)).difference(new_names)
    renames = {old: new for old, new in draft.renames.items() if old not in added}
    draft.renames, draft.followed_renames = {}, _chain(draft.followed_renames, renames)
    if not renames:
        return
    # In an expression, this name never stood for a parameter.
    in_expressions = {old: new for old, new in renames.items() if old != CALLER_NUMBER}
    for names, followed in ((TEMPLATE_FIELDS, renames), (EXPRESSION_FIELDS, in_expressions)):
        for name in draft.fields.keys() & names:
            written = json_text(draft.fields[name])
            draft.fields[name] = parse_json(rename_placeholders(written, followed))
    if "sendNull" in draft.fields:
        draft.fields["sendNull"] = [renames.get(each, each) for each in draft.fields["sendNull"]]
    if masked := draft.fields.get("sensitiveParams"):
        draft.fields["sensitiveParams"] = _rename_masked(masked, renames, added)
    _rename_dependencies(draft, renames)
    keys = {f"argument.{old}": f"argument.{new}" for old, new in renames.items()}
    # A later item of a list has its number after a "#".
    tested = [key.partition("#") for key in draft.test_values]
    draft.test_values |= {
        keys[key] + sign + item: draft.test_values.pop(key + sign + item)
        for key, sign, item in tested
        if key in keys
    }


def _rename_masked(masked: list[str], renames: dict[str, str], others: set[str]) -> list[str]:
    """A name is masked at any depth, so it stays in the list while another field has it."""
    new_names: dict[str, list[str]] = {}
    for old, new in (*zip(others, others, strict=True), *renames.items()):
        new_names.setdefault(old.rpartition(".")[2], []).append(new.rpartition(".")[2])
    return list(dict.fromkeys(new for name in masked for new in new_names.get(name, [name])))


def _rename_dependencies(draft: ToolDraft, renames: dict[str, str]) -> None:
    schema = draft.values["parameterSchema"]
    if isinstance(rules := schema.get("dependentRequired"), dict):
        renamed = {
            renames.get(name, name): [renames.get(str(each), each) for each in needed]
            if isinstance(needed, list)
            else needed
            for name, needed in rules.items()
        }
        draft.fields["parameterSchema"] = {**schema, "dependentRequired": renamed}


def _find_rename(before: JsonObject, now: JsonObject) -> dict[str, str]:
    """JSON has no rows, so a rename is one name giving way to another with the same rules."""
    gone, came = list(before.keys() - now.keys()), list(now.keys() - before.keys())
    is_rename = len(gone) == len(came) == 1 and before[gone[0]] == now[came[0]]
    return {gone[0]: came[0]} if is_rename else {}


def _chain(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    fresh = {old: new for old, new in second.items() if old not in first.values()}
    return fresh | {old: second.get(new, new) for old, new in first.items()}
