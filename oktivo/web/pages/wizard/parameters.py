"""The parameter builder and the raw editor: two views of one schema.

A row carries the schema that it was drawn from, and changes only what was changed in it, so
whatever the builder can't show passes through.
"""

from dataclasses import replace
from functools import partial

from oktivo.core.api_model import without
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text, parse_json, parse_object
from oktivo.core.placeholders import list_names
from oktivo.core.spec import TEMPLATE_FIELDS
from oktivo.core.speech import TYPES
from oktivo.web.pages.rows import Row
from oktivo.web.pages.wizard import inputs
from oktivo.web.pages.wizard.inputs import Column, Input, as_posted, by_name, make_rows, split_list
from tools_app.drafts import ToolDraft


def _speech_type(name: str, when: str = "") -> tuple[str, JsonObject]:
    label, rules = TYPES[name].label, {"type": TYPES[name].json_types[0], "x-type": name}
    return (
        (f"{label}, must be in the {when}", {**rules, "x-when": when}) if when else (label, rules)
    )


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
    "custom": ("Other (see JSON)", {}),
}
_ENUM = frozenset({"enum"})


def builder(draft: ToolDraft) -> Input:
    in_use = {_show_rules(rules)["type"] for rules in parameters_of(draft.values).values()}
    labels = {name: label for name, (label, _) in _TYPES.items()}
    widget = make_rows(
        "parameter",
        Column("name", "Name", "order_id"),
        Column("type", "Type", choices=without(labels, frozenset(_FORMATS) - in_use)),
        Column("required", "Needed", choices={"yes": "Required", "no": "Optional"}),
        Column("description", "Description", "The order's number, as on the receipt"),
        Column("choices", "Allowed values", "Any. Or: small, large"),
        Column("was", "", is_hidden=True),
        Column("schema", "", is_hidden=True),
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


def _show(old_names: dict[str, str], values: JsonObject) -> list[Row]:
    required = values["parameterSchema"].get("required", ())
    return [
        {
            "name": name,
            "required": "yes" if name in required else "no",
            **_show_rules(rules),
            "was": old_names.get(name, name),
            "schema": json_text(rules),
        }
        for name, rules in parameters_of(values).items()
    ]


def _show_rules(rules: Json) -> Row:
    rules = rules if isinstance(rules, dict) else {}
    keys = ("type", "x-type", "x-when") if "x-type" in rules else ("type", "format", "items")
    type_rules = {key: rules[key] for key in keys if key in rules}
    allowed = rules.get("enum")
    if isinstance(items := rules.get("items"), dict):
        type_rules["items"], allowed = without(items, _ENUM), items.get("enum")
    return {
        "type": next((name for name, (_, each) in _TYPES.items() if each == type_rules), "custom"),
        "description": as_text(rules.get("description", "")),
        "choices": ", ".join(map(as_text, allowed)) if isinstance(allowed, list) else "",
    }


def _read(entered: list[Row], values: JsonObject) -> JsonObject:
    rows = by_name([row for row in entered if (row["name"] + row["description"]).strip()], "name")
    schema, before = values["parameterSchema"], parameters_of(values)
    wanted = [name for name, row in rows.items() if row["required"] == "yes"]
    # In its old order, and with the names that other parts of the schema declare.
    kept = [
        name
        for name in schema.get("required", ())
        if name in wanted or (isinstance(name, str) and name not in before and name not in rows)
    ]
    properties = {name: _read_rules(row) for name, row in rows.items()}
    required = list(dict.fromkeys(kept + wanted))
    return {"parameterSchema": {**schema, "properties": properties, "required": required}}


def _read_rules(row: Row) -> JsonObject:
    rules = parse_object(row["schema"] if row["schema"].startswith("{") else "")
    [shown] = as_posted([_show_rules(rules)])
    is_retyped = row["type"] != shown["type"] and row["type"] in _TYPES and row["type"] != "custom"
    if is_retyped:
        # The old type's limits mean nothing for the new one.
        prose: JsonObject = {key: rules[key] for key in ("title", "description") if key in rules}
        rules = {**_TYPES[row["type"]][1], **prose}
    if row["description"] != shown["description"]:
        rules["description"] = row["description"]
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
