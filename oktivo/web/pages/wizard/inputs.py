"""A tool's fields as form inputs. An input that is left as it was shown changes nothing."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.http import QueryDict

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, as_text, json_text, parse_json
from oktivo.core.spec import ToolSpec
from oktivo.web.pages.forms import with_https
from oktivo.web.pages.rows import Row, Rows
from tools_app.drafts import ToolDraft

_ORIGIN = re.compile(r"([A-Za-z]+://[^/?#]*)(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    field: forms.Field
    # From the tool's fields to what the input holds.
    show: Callable[[JsonObject], Json]
    # From what was entered, and the tool's fields, to the fields that change. Raises `Invalid`.
    read: Callable[[Json, JsonObject], JsonObject]
    # Other fields whose refusals belong beside this input.
    covers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    label: str
    hint: str = ""
    choices: Mapping[str, str] | None = None
    takes_variables: bool = False
    is_hidden: bool = False


def make_rows(noun: str, *columns: Column) -> Rows:
    return Rows("wizard/rows.html", *(each.name for each in columns), noun=noun, cells=columns)


def take_inputs(draft: ToolDraft, inputs: Sequence[Input], data: QueryDict) -> None:
    # Read them all before applying any, since one field's default may follow another.
    shown = {each.name: each.show(draft.values) for each in inputs}
    for each in inputs:
        entered = each.field.widget.value_from_datadict(data, {}, each.name)
        if entered is None:
            continue
        draft.unread.pop(each.name, None)
        if as_posted(entered) != as_posted(shown[each.name]):
            try:
                draft.fields |= _undo(draft, each, entered) or each.read(entered, draft.values)
            except Invalid:
                draft.unread[each.name] = entered


def explain_unread(draft: ToolDraft, inputs: Sequence[Input]) -> dict[str, str]:
    """For each input that can't be parsed, the reason."""
    problems = {}
    for each in inputs:
        if each.name in draft.unread:
            try:
                each.read(draft.unread[each.name], draft.values)
            except Invalid as refusal:
                problems[each.name] = refusal.message
    return problems


def _undo(draft: ToolDraft, changed: Input, entered: Json) -> JsonObject:
    """An input that is put back as it was gives back the stored value, to the byte."""
    opened = draft.opened_fields
    if not opened or as_posted(entered) != as_posted(changed.show(ToolDraft(opened).values)):
        return {}
    return {name: opened[name] for name in opened.keys() & {changed.name, *changed.covers}}


def as_posted(value: Json) -> Json:
    """Normalises what a browser changes: line ends, NULs, and breaks in one-line inputs."""
    if isinstance(value, list):
        return [{k: as_posted(v).replace("\n", "") for k, v in row.items()} for row in value]
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value).replace("\0", "\ufffd")
    return value


def text(name: str, label: str, help_text: str = "", *, lines: int = 0, **attrs: Any) -> Input:
    def read(entered: str, values: JsonObject) -> JsonObject:
        line_end = "\r\n" if "\r\n" in (values[name] or "") else "\n"
        return {name: as_posted(entered).replace("\n", line_end)}

    attrs = {key.replace("_", "-").strip("-"): value for key, value in attrs.items()}
    widget = forms.Textarea({"rows": lines, **attrs}) if lines else forms.TextInput(attrs)
    return Input(name, make_field(label, help_text, widget), lambda v: v[name] or "", read)


def optional_id(name: str, label: str, help_text: str) -> Input:
    plain = text(name, label, help_text, class_="mono")
    return replace(plain, read=lambda entered, _: {name: entered.strip() or None})


def names(name: str, label: str, help_text: str) -> Input:
    return replace(
        text(name, label, help_text, class_="mono"),
        show=lambda values: ", ".join(values[name]),
        read=lambda entered, _: {name: split_list(entered)},
    )


def json_value(name: str, label: str, help_text: str, blank: Json, **attrs: Any) -> Input:
    return replace(
        text(name, label, help_text, class_="mono", spellcheck="false", **{"lines": 4, **attrs}),
        show=lambda values: "" if values[name] == blank else json_text(values[name], indent=2),
        read=lambda entered, _: {name: parse_json(entered) if entered.strip() else blank},
    )


def number(
    name: str, label: str, help_text: str, least: int, most: int, *, is_optional: bool = False
) -> Input:
    """A field in milliseconds is shown in seconds."""
    unit = 1000 if name.endswith("Ms") else 1

    def read(entered: str, _: JsonObject) -> JsonObject:
        if is_optional and not entered.strip():
            return {name: None}
        is_number = re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,3})?", entered.strip())
        if not is_number or not least <= float(entered) <= most:
            raise Invalid(f"Enter a number from {least} to {most:,}")
        return {name: round(float(entered) * unit)}

    return replace(
        text(name, label, help_text, inputmode="decimal"),
        show=lambda values: "" if values[name] is None else f"{values[name] / unit:.12g}",
        read=read,
    )


def flag(name: str, label: str, help_text: str = "") -> Input:
    field = make_field(label, help_text, forms.CheckboxInput())
    return Input(name, field, lambda values: values[name], lambda entered, _: {name: entered})


def choice(name: str, label: str, choices: Mapping[str, str], look: str = "") -> Input:
    """`look` is the class of a group of radio buttons. Without one, it is a menu."""

    def read(entered: str, _: JsonObject) -> JsonObject:
        return {name: entered or None} if entered in choices else {}

    widget = forms.RadioSelect({"class": look}) if look else forms.Select()
    widget.choices = list(choices.items())
    return Input(name, make_field(label, "", widget), lambda values: values.get(name) or "", read)


def spoken_line(moment: str, label: str, example: str) -> Input:
    def read(entered: str, values: JsonObject) -> JsonObject:
        lines = {**values["messages"], moment: as_posted(entered).strip()}
        return {"messages": {key: line for key, line in lines.items() if line}}

    return replace(
        text(f"messages.{moment}", label, lines=1, placeholder=example),
        show=lambda values: values["messages"].get(moment, ""),
        read=read,
    )


def url(label: str, help_text: str, example: str) -> Input:
    """`baseUrl` and `path` as the one address that people know."""

    def show(values: JsonObject) -> str:
        path: str = values["path"]
        return ToolSpec.model_construct(**values).full_url or path

    def read(entered: str, values: JsonObject) -> JsonObject:
        entered, base = entered.strip(), values["baseUrl"].rstrip("/")
        if entered.startswith("/"):
            return {"baseUrl": "", "path": entered}
        entered = with_https(entered)
        if values["path"] and base and entered.startswith(f"{base}/"):
            return {"path": entered.removeprefix(base)}
        parts = _ORIGIN.fullmatch(entered)
        return {"baseUrl": parts[1] if parts else entered, "path": parts[2] if parts else ""}

    plain = text("url", label, help_text, class_="mono", placeholder=example, data_variables=True)
    return replace(plain, show=show, read=read, covers=("baseUrl", "path"))


def pairs(name: str, label: str, help_text: str, noun: str, *extra: Column) -> Input:
    """A list of `{key, value, enabled}`, as headers and the query are."""

    def show_row(row: JsonObject) -> Row:
        cells = {each.name: row.get(each.name, next(iter(each.choices or [""]))) for each in extra}
        enabled = "secret" if row.get("secret") else "on" if row.get("enabled", True) else "off"
        return {"key": row["key"], "value": row.get("value", ""), **cells, "enabled": enabled}

    def read_row(row: Row) -> JsonObject:
        # The mark lasts until the draft moves the value to `auth`.
        mark = {"secret": True} if row["enabled"] == "secret" else {}
        return {**row, "enabled": row["enabled"] in ("on", "secret"), **mark}

    def read(entered: list[Row], values: JsonObject) -> JsonObject:
        kept = {json_text(as_posted([show_row(row)])): row for row in values[name]}
        rows = [
            kept.get(json_text([row]), read_row(row))
            for row in entered
            if row["key"].strip() or row["value"].strip()
        ]
        return {name: rows}

    widget = make_rows(
        noun,
        Column("key", "Name"),
        Column("value", "Value", takes_variables=True),
        *extra,
        Column("enabled", "Send", choices={"on": "On", "secret": "Secret", "off": "Off"}),
    )
    field = make_field(label, help_text, widget)
    return Input(name, field, lambda values: [show_row(row) for row in values[name]], read)


def picks(name: str, label: str, help_text: str, noun: str) -> Input:
    """Names, each with the place in a reply that its value comes from."""

    def show(values: JsonObject) -> list[Row]:
        return [{"key": key, "value": as_text(value)} for key, value in values[name].items()]

    def read(entered: list[Row], _: JsonObject) -> JsonObject:
        rows = [row for row in entered if row["key"].strip() or row["value"].strip()]
        return {name: {key: row["value"] for key, row in by_name(rows, "key").items()}}

    widget = make_rows(
        noun, Column("key", "Name", "status"), Column("value", "Path", "order.status")
    )
    return Input(name, make_field(label, help_text, widget), show, read)


def by_name(rows: Sequence[Row], column: str) -> dict[str, Row]:
    named: dict[str, Row] = {}
    for row in rows:
        if not (name := row[column].strip()):
            raise Invalid("Give each row a name, or remove it")
        if named.setdefault(name, row) is not row:
            raise Invalid(f"Two rows are named {name}: rename or remove one")
    return named


def split_list(entered: str) -> list[str]:
    return [item.strip() for item in entered.split(",") if item.strip()]


def make_field(label: str, help_text: str, widget: forms.Widget) -> forms.Field:
    return forms.Field(label=label, help_text=help_text, widget=widget, required=False)
