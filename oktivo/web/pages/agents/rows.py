"""Fields that are a list of rows: variables and transfer targets."""

from django import forms

from oktivo.core.agent import Transfer
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_json
from oktivo.web.pages.rows import Row, Rows


class VariablesField(forms.Field):
    widget = Rows("agents/rows/variables.html", "name", "type", "value")

    def clean(self, value: list[Row]) -> JsonObject:
        variables: JsonObject = {}
        for row in value:
            name, text = row["name"].strip(), row["value"].replace("\r\n", "\n")
            if not name and not text.strip():
                continue
            if not name:
                raise forms.ValidationError("Give each variable a name")
            if name in variables:
                raise forms.ValidationError(f"Two variables are named {name}")
            try:
                variables[name] = parse_json(text) if row["type"] == "json" else text
            except Invalid as error:
                raise forms.ValidationError(f"{name}: {error.message}") from None
        return variables


class TransfersField(forms.Field):
    widget = Rows("agents/rows/transfers.html", "name", "number", "digit", "when")

    def clean(self, value: list[Row]) -> list[JsonObject]:
        transfers = []
        for number, row in enumerate(value, 1):
            cells = {column: text.replace("\r\n", "\n").strip() for column, text in row.items()}
            if not any(cells.values()):
                continue
            try:
                transfers.append(Transfer.parse({**cells, "digit": cells["digit"] or None}))
            except Invalid as error:
                column, [problem, *_] = next(iter(error.errors.items()), ("", [error.message]))
                if column == "digit":
                    problem = "Use one of 0 to 9, * and #"
                target = cells["name"] or f"Target {number}"
                raise forms.ValidationError(f"{target}: {problem}") from None
        return [transfer.to_json() for transfer in transfers]


def fits_a_row(name: str) -> bool:
    """The API takes any name for a variable, and a text box doesn't."""
    return bool(name) and name == name.strip() and name.isprintable()


def variable_rows(variables: JsonObject) -> list[Row]:
    return [_variable_row(name, value) for name, value in variables.items() if fits_a_row(name)]


def transfer_rows(transfers: list[JsonObject]) -> list[Row]:
    return [{column: text or "" for column, text in transfer.items()} for transfer in transfers]


def _variable_row(name: str, value: Json) -> Row:
    # A browser would change these two characters, unless JSON escapes them.
    if isinstance(value, str) and "\r" not in value and "\0" not in value:
        return {"name": name, "type": "text", "value": value}
    return {"name": name, "type": "json", "value": json_text(value)}
