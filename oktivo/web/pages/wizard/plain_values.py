"""Inputs for fields that are JSON in the API, and that people type as plain text."""

import re
from contextlib import suppress
from dataclasses import replace

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_json
from oktivo.web.pages.rows import Row
from oktivo.web.pages.wizard import inputs
from oktivo.web.pages.wizard.inputs import Column, Input, as_posted, by_name

_TYPES = {"text": "Text", "number": "Number", "flag": "Yes or no", "json": "JSON"}
_FLAGS = {"yes": True, "true": True, "no": False, "false": False}
# Text that starts so was meant as JSON, and a slip in it must not turn it into a sentence.
_MEANT_AS_JSON = re.compile(r'\s*(\{(?!\{)|\[\s*["{\[])')


def fixed_values() -> Input:
    def show(values: JsonObject) -> list[Row]:
        fixed = values["fixedParams"] if isinstance(values["fixedParams"], dict) else {}
        return [{"key": name, **_show_value(value)} for name, value in fixed.items()]

    def read(entered: list[Row], _: JsonObject) -> JsonObject:
        rows = by_name([row for row in entered if (row["key"] + row["value"]).strip()], "key")
        return {"fixedParams": {name: _read_value(name, row) for name, row in rows.items()}}

    widget = inputs.make_rows(
        "fixed value",
        Column("key", "Name", "location"),
        Column("value", "Value", "Harbour Street", takes_variables=True),
        Column("type", "Sent as", choices=_TYPES),
    )
    help_text = "Sent with every call. The model can't see or change them."
    field = inputs.make_field("Fixed values", help_text, widget)
    return Input("fixedValues", field, show, read, covers=("fixedParams",))


def mock_answer() -> Input:
    def show(values: JsonObject) -> str:
        answer = values["mockResponse"]
        with suppress(Invalid):
            if answer is None or (isinstance(answer, str) and _read_answer(answer) == answer):
                return answer or ""
        return json_text(answer, indent=2)

    plain = inputs.text(
        "mockResponse",
        "Mock answer",
        "Plain text or JSON. Optional.",
        lines=4,
        placeholder="The order ships on Friday.",
    )
    return replace(
        plain, show=show, read=lambda entered, _: {"mockResponse": _read_answer(entered)}
    )


def _read_answer(entered: str) -> Json:
    text = as_posted(entered).strip()
    try:
        return parse_json(text or "null")
    except Invalid:
        if _MEANT_AS_JSON.match(text):
            raise
        return text


def _show_value(value: Json) -> Row:
    if isinstance(value, bool):
        return {"value": "yes" if value else "no", "type": "flag"}
    # A one-line input would change these characters, unless JSON escapes them.
    if isinstance(value, str) and not re.search(r"[\r\n\0]", value):
        return {"value": value, "type": "text"}
    return {"value": json_text(value), "type": "number" if _is_number(value) else "json"}


def _read_value(name: str, row: Row) -> Json:
    text = row["value"]
    if row["type"] == "flag":
        if (word := text.strip().lower()) not in _FLAGS:
            raise Invalid(f"Write yes or no for {name}")
        return _FLAGS[word]
    if row["type"] == "number":
        with suppress(Invalid):
            if _is_number(number := parse_json(text)):
                return number
        raise Invalid(f"Write a number for {name}, such as 12.5, or send it as text")
    try:
        return parse_json(text) if row["type"] == "json" else text
    except Invalid as refusal:
        raise Invalid(f"In {name}: {refusal.message}") from None


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
