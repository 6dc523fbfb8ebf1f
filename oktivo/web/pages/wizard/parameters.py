"""The parameter builder and the raw editor: two views of one schema.

A row carries the schema that it was drawn from, and changes only what was changed in it, so
whatever the builder can't show passes through.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from oktivo.core.api_model import without
from oktivo.core.errors import Invalid
from oktivo.core.importers.names import snake_case
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text, parse_json, parse_object
from oktivo.core.placeholders import list_names
from oktivo.core.schema import PARAMETER_NAME
from oktivo.core.spec import TEMPLATE_FIELDS
from oktivo.core.speech import TYPES
from oktivo.web.pages.rows import Row
from oktivo.web.pages.wizard import inputs
from oktivo.web.pages.wizard.inputs import Column, Input, as_posted, by_name, make_rows, split_list
from tools_app.drafts import ToolDraft


def _speech_type(name: str, when: str = "") -> tuple[str, JsonObject]:
    label, rules = TYPES[name].label, {"type": TYPES[name].json_types[0], "x-type": name}
    if when:
        return f"{when} {label}".capitalize(), {**rules, "x-when": when}
    return label, rules


# Offered only to a tool that has one, since the speech types do the same and more.
_FORMATS: dict[str, tuple[str, JsonObject]] = {
    "date-format": ("Date, as written", {"type": "string", "format": "date"}),
    "date-time-format": ("Date and time, as written", {"type": "string", "format": "date-time"}),
    "email-format": ("Email, as written", {"type": "string", "format": "email"}),
}
_TYPES: dict[str, tuple[str, JsonObject]] = {
    "string": ("Text", {"type": "string"}),
    "number": ("Number", {"type": "number"}),
    "integer": ("Whole number", {"type": "integer"}),
    "boolean": ("Yes or no", {"type": "boolean"}),
    "phone": _speech_type("phone"),
    "email": _speech_type("email"),
    "code": _speech_type("code"),
    "money": _speech_type("money"),
    "date": _speech_type("date"),
    "future-date": _speech_type("date", "future"),
    "past-date": _speech_type("date", "past"),
    "date-time": _speech_type("datetime"),
    "future-date-time": _speech_type("datetime", "future"),
    "past-date-time": _speech_type("datetime", "past"),
    "time": _speech_type("time"),
    **_FORMATS,
    "strings": ("List of text", {"type": "array", "items": {"type": "string"}}),
    "numbers": ("List of numbers", {"type": "array", "items": {"type": "number"}}),
    "group": ("Group of fields", {"type": "object"}),
    "groups": ("List of groups", {"type": "array", "items": {"type": "object"}}),
    "custom": ("Other (see JSON)", {}),
}
_ENUM = frozenset({"enum"})
_GROUPS = ("group", "groups")
# A group below this depth has no room for its rows, so it passes through as "Other".
_DEEPEST = 3
_UNDESCRIBED = re.compile(r"At properties\.(\S+): A strict tool needs a description")


def builder(draft: ToolDraft) -> Input:
    in_use = {row["type"] for row in _show({}, draft.values)}
    labels = {name: label for name, (label, _) in _TYPES.items()}
    widget = make_rows(
        "parameter",
        Column("name", "Name", "Order number"),
        Column("type", "Type", choices=without(labels, frozenset(_FORMATS) - in_use)),
        Column("required", "Needed", choices={"yes": "Required", "no": "Optional"}),
        Column("description", "Description", "The order's number, as on the receipt"),
        Column("choices", "Allowed values", "small, large"),
        Column("was", "", is_hidden=True),
        Column("schema", "", is_hidden=True),
        Column("depth", "", is_hidden=True),
    )
    show = partial(_show, {new: old for old, new in draft.renames.items()})
    return Input("parameterSchema", inputs.make_field("Parameters", "", widget), show, _read)


def raw_editor() -> Input:
    def read(entered: str, _: JsonObject) -> JsonObject:
        schema = parse_json(entered.strip() or "{}")
        if not isinstance(schema, dict) or not isinstance(schema.get("properties", {}), dict):
            raise Invalid('Write an object, such as {"type": "object", "properties": {}}')
        if not isinstance(schema.get("required", []), list):
            raise Invalid('"required" must be a list of names')
        return {"parameterSchema": schema}

    editor = inputs.json_value("parameterSchema", "Parameters as JSON Schema", "", None, lines=16)
    return replace(editor, read=read)


def parameters_of(values: JsonObject) -> JsonObject:
    parameters: JsonObject = values["parameterSchema"].get("properties", {})
    return parameters


def list_undeclared(values: JsonObject) -> list[str]:
    """The placeholders in the request that are neither parameters nor filled by the server."""
    used = list_names(json_text([values.get(name) for name in TEMPLATE_FIELDS]))
    fixed = values["fixedParams"] if isinstance(values["fixedParams"], dict) else {}
    known = {"now", *parameters_of(values), *fixed}
    return [name for name in dict.fromkeys(used) if name not in known and "." not in name]


def declare(draft: ToolDraft, name: str) -> None:
    schema = draft.values["parameterSchema"]
    draft.fields["parameterSchema"] = {
        **schema,
        "properties": {**parameters_of(draft.values), name: {"type": "string"}},
        "required": [*schema.get("required", ()), name],
    }


def list_paths(values: JsonObject) -> list[str]:
    """Each parameter's name, and each field of a group as `address.city`."""
    return [row["was"] for row in _show({}, values)]


def find_undescribed_row(values: JsonObject, refusal: str) -> int | None:
    """The builder's row, from 0, if the refusal is that a parameter lacks its description."""
    if not (found := _UNDESCRIBED.match(refusal)):
        return None
    path, paths = re.sub(r"\.(items\.)?properties\.", ".", found[1]), list_paths(values)
    return paths.index(path) if path in paths else None


def trace_rows(rows: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """For each posted row, the path that it was drawn with and the one that it has now."""
    path: list[str] = []
    for row in rows:
        path[_depth_of(row) :] = [_read_name(row)]
        yield row["was"], ".".join(path)


def _show(old_names: dict[str, str], values: JsonObject) -> list[Row]:
    return list(_show_fields(old_names, values["parameterSchema"], ()))


def _show_fields(
    old_names: dict[str, str], group: JsonObject, within: tuple[str, ...]
) -> Iterator[Row]:
    for name, rules in group.get("properties", {}).items():
        path, shown = ".".join((*within, name)), _show_rules(rules, len(within))
        yield {
            "name": name,
            "required": "yes" if name in group.get("required", ()) else "no",
            **shown,
            "was": old_names.get(path, path),
            "schema": json_text(rules),
            "depth": str(len(within)),
        }
        if shown["type"] in _GROUPS:
            yield from _show_fields(old_names, _group_in(rules), (*within, name))


def _group_in(rules: JsonObject) -> JsonObject:
    return rules.get("items", {}) if rules.get("type") == "array" else rules


def _show_rules(rules: Json, depth: int) -> Row:
    rules = rules if isinstance(rules, dict) else {}
    keys = ("type", "x-type", "x-when") if "x-type" in rules else ("type", "format", "items")
    type_rules = {key: rules[key] for key in keys if key in rules}
    allowed = rules.get("enum")
    if isinstance(items := rules.get("items"), dict):
        type_rules["items"], allowed = without(items, _ENUM), items.get("enum")
        if items.get("type") == "object":
            type_rules["items"] = {"type": "object"}
    kind = next((name for name, (_, each) in _TYPES.items() if each == type_rules), "custom")
    if kind in _GROUPS:
        group = _group_in(rules)
        fields, required = group.get("properties", {}), group.get("required", [])
        is_drawable = isinstance(fields, dict) and isinstance(required, list)
        if depth >= _DEEPEST or not is_drawable or not all(map(str.isprintable, fields)):
            kind = "custom"
    return {
        "type": kind,
        "description": as_text(rules.get("description", "")),
        "choices": ", ".join(map(as_text, allowed)) if isinstance(allowed, list) else "",
    }


def _read(entered: list[Row], values: JsonObject) -> JsonObject:
    return {"parameterSchema": _read_fields(entered, values["parameterSchema"], 0)}


def _depth_of(row: Row) -> int:
    return int(row["depth"]) if row["depth"] in ("1", "2", "3") else 0


def _read_name(row: Row) -> str:
    """Makes `order_number` of "Order number". A name that already works stays as it is."""
    name = row["name"].strip()
    # An API may want a group's field spelt as `first-name` or `@type`.
    is_of_the_api = _depth_of(row) and (" " not in name or row["was"].endswith(f".{name}"))
    if is_of_the_api or PARAMETER_NAME.fullmatch(name) or not re.search("[A-Za-z]", name):
        return name
    return snake_case(name, "value")


def _read_fields(entered: Sequence[Row], schema: JsonObject, depth: int) -> JsonObject:
    """`schema` with these rows as its properties. A group's own rows follow it, one deeper."""
    families: list[tuple[Row, list[Row]]] = []
    for row in entered:
        if families and _depth_of(row) > depth:
            families[-1][1].append(row)
        else:
            families.append(({**row, "name": _read_name(row)}, []))
    families = [(row, fields) for row, fields in families if any(map(_is_used, [row, *fields]))]
    rows, before = by_name([row for row, _ in families], "name"), schema.get("properties", {})
    wanted = [name for name, row in rows.items() if row["required"] == "yes"]
    # In its old order, and with the names that other parts of the schema declare.
    kept = [
        name
        for name in schema.get("required", ())
        if name in wanted or (isinstance(name, str) and name not in before and name not in rows)
    ]
    properties = {row["name"]: _read_rules(row, fields, depth) for row, fields in families}
    required = list(dict.fromkeys(kept + wanted))
    if depth and not required and "required" not in schema:
        return {**schema, "properties": properties}
    return {**schema, "properties": properties, "required": required}


def _is_used(row: Row) -> bool:
    return bool((row["name"] + row["description"]).strip())


def _read_rules(row: Row, fields: Sequence[Row], depth: int) -> JsonObject:
    rules = parse_object(row["schema"] if row["schema"].startswith("{") else "")
    [shown] = as_posted([_show_rules(rules, depth)])
    is_retyped = row["type"] != shown["type"] and row["type"] in _TYPES and row["type"] != "custom"
    if is_retyped:
        # The old type's limits mean nothing for the new one.
        prose: JsonObject = {key: rules[key] for key in ("title", "description") if key in rules}
        rules = {**_TYPES[row["type"]][1], **prose}
    if row["description"] != shown["description"]:
        rules["description"] = row["description"]
    if row["type"] in _GROUPS:
        group = _group_in(rules)
        if any(map(_is_used, fields)):
            group = _read_fields(fields, group, depth + 1)
        elif is_retyped or group.get("properties"):
            raise Invalid(f"Add a field to the group {row['name']}, or choose another type")
        return {**rules, "items": group} if row["type"] == "groups" else group
    if is_retyped or row["choices"] != shown["choices"]:
        allowed = split_list(row["choices"])
        if isinstance(rules.get("items"), dict):
            rules["items"] = _allow(rules["items"], allowed)
        else:
            rules = _allow(rules, allowed)
    return rules


def _allow(rules: JsonObject, allowed: list[str]) -> JsonObject:
    if not allowed:
        return without(rules, _ENUM)
    if rules.get("type") not in ("number", "integer", "boolean"):
        return {**rules, "enum": allowed}
    try:
        return {**rules, "enum": [parse_json(value) for value in allowed]}
    except Invalid:
        raise Invalid(f"Allowed values must fit the type: {', '.join(allowed)}") from None
